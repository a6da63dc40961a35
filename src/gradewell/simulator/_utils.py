"""The names under which the Azure SDK's sample notebooks import a simulator's results."""

from gradewell.simulator._dialogue import Conversation, Conversations

JsonLineChatProtocol, JsonLineList = Conversation, Conversations
