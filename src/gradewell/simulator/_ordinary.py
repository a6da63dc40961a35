"""Simulator: a model plays an ordinary user."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

from gradewell._core.errors import InputError, require_positive, warn, warn_of_unknown_options
from gradewell._core.values import Fields, to_json_value
from gradewell._models.connection import ModelConfig, resolve_connection
from gradewell._models.model import Model
from gradewell._targets.simulated_user import USER_PROMPT, PromptPath, Writer
from gradewell.simulator._application import Application
from gradewell.simulator._dialogue import Conversations, Script, Stage, on_engine
from gradewell.simulator._documents import Passage, split_passages
from gradewell.simulator._generation import PROMPTS, Generation, Pair, read_pairs


class Simulator:
    """A model plays the user for several turns against your application.

    Args:
        model_config: The model that plays the user. By default, the default judge.
        credential: Signs in to Azure where no key is given.
    """

    def __init__(self, model_config: ModelConfig = None, *, credential: Any = None) -> None:
        self._model = Model(resolve_connection(model_config, credential=credential))

    async def __call__(
        self,
        *,
        target: Any,
        max_conversation_turns: int = 5,
        tasks: Sequence[str] = (),
        text: str = "",
        num_queries: int = 5,
        query_response_generating_prompty: PromptPath | None = None,
        user_simulator_prompty: PromptPath | None = None,
        api_call_delay_sec: float = 0,
        query_response_generating_prompty_options: Mapping[str, Any] | None = None,
        user_simulator_prompty_options: Mapping[str, Any] | None = None,
        conversation_turns: Sequence[Sequence[str | Mapping[str, Any]]] = (),
        concurrent_async_tasks: int = 5,
        randomization_seed: int | None = None,
        **others: Any,
    ) -> Conversations:
        """Play the conversations.

        The conversations are rows for `evaluate()`, and have `to_json_lines()` and
        `to_eval_qr_json_lines()`. One that fails is kept as far as it got, with an `error`.

        Args:
            target: The Azure SDK's callback of `messages`, a flow, a Target, or a function of
                `query` or `question`, which may also take `context`, `conversation`, `history` or
                `session_id`. A coroutine runs on your loop.
            max_conversation_turns: The exchanges in each conversation, all of which are played.
            tasks: What the user is after, one for each conversation.
            text: Material from which `num_queries` opening questions are written.
            conversation_turns: In place of those, each conversation's first messages.
            query_response_generating_prompty: Your own prompt for the opening questions, which is
                given `text` and `num_queries`.
            user_simulator_prompty: Your own prompt for the user, which is given `task` and
                `conversation_history`.
            query_response_generating_prompty_options, user_simulator_prompty_options: That prompt's
                other inputs, or else parameters such as `temperature`.
            api_call_delay_sec: A pause between calls.
            concurrent_async_tasks: How many conversations are played at once.
            randomization_seed: Shuffles the tasks, and seeds the model where it allows.
        """
        warn_of_unknown_options(others, self.__call__, "Simulator")
        require_positive("num_queries", num_queries or 0, whole=True)
        if bool(conversation_turns) == bool(text or tasks):
            raise InputError("Give either conversation_turns, or else text, tasks or both.")
        if isinstance(tasks, str) or not all(isinstance(each, str) for each in (text, *tasks)):
            raise InputError("text must be a string, and tasks a list of strings.")
        user = Writer(
            self._model, user_simulator_prompty or USER_PROMPT, user_simulator_prompty_options
        )
        user.require("task", "conversation_history")
        stage = Stage(
            app=Application(target, callback_reads_context=True),
            turns=max_conversation_turns,
            concurrency=concurrent_async_tasks,
            delay=api_call_delay_sec,
            seed=randomization_seed,
            user=user,
        )
        if conversation_turns:
            return await stage.play(
                [
                    Script({"id": f"c{number}", "context": {}}, _opening(turns))
                    for number, turns in enumerate(conversation_turns, 1)
                ]
            )
        questions = []
        if text:
            prompt = query_response_generating_prompty, query_response_generating_prompty_options
            questions = await self._questions(text, num_queries, randomization_seed, *prompt)
        goals = list(tasks)
        if randomization_seed is not None:
            random.Random(randomization_seed).shuffle(goals)
        count = len(questions) or min(num_queries, len(goals))
        if len(goals) > count:
            warn(f"Only {count:,} of the {len(goals):,} tasks are used. Raise num_queries for all.")
        return await stage.play([_script(index, goals, questions, text) for index in range(count)])

    async def _questions(
        self,
        text: str,
        count: int,
        seed: int | None,
        path: PromptPath | None,
        options: Mapping[str, Any] | None,
    ) -> list[Pair]:
        if not text.strip():
            raise InputError("The text is blank. Give material to ask about, or only tasks.")
        if path or options:
            writer = Writer(self._model, path or PROMPTS / "passage.prompty", options)
            values = {"text": text, "num_queries": count}
            if not path:
                values = {"passage": text, "count": count, "existing": ""}
            writer.require(*values)
            seeded = None if seed is None else str(seed)
            pairs = (await on_engine(writer.write(values, seeded, read_pairs)))[:count]
        else:
            passages = [Passage(each, "text") for each in split_passages(text)]
            generation = Generation(self._model, count, None, {"text": passages}, seed)
            await on_engine(generation.run())
            pairs = [Pair(row["query"], row["ground_truth"]) for row in generation.rows]
        if not pairs:
            raise InputError("The model found nothing to ask about. Give it more text.")
        if len(pairs) < count:
            warn(f"The model wrote only {len(pairs):,} of {count:,} questions on the text.")
        return pairs


def _script(index: int, tasks: list[str], questions: list[Pair], text: str) -> Script:
    task = tasks[index] if index < len(tasks) else None
    query, answer = questions[index] if questions else (None, None)
    context = {"task": task, "expected_response": answer, "query": query, "original_text": text}
    opening = [{"content": query}] if query else []
    return Script({"id": f"c{index + 1}", "context": context}, opening, task or "")


def _opening(turns: Any) -> list[Fields]:
    listed = to_json_value(turns) if isinstance(turns, list | tuple) else []
    messages = [turn if isinstance(turn, dict) else {"content": turn} for turn in listed]
    if not messages or not all(isinstance(each.get("content"), str) for each in messages):
        raise InputError(
            "conversation_turns needs a list of messages for each conversation, as in "
            '[["Hello", {"content": "And this?", "context": "..."}]].'
        )
    return [{key: each[key] for key in ("content", "context") if key in each} for each in messages]
