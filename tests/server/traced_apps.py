"""One small agent under each real instrumentation: traced_apps.py NAME MODEL_URL TRACES_URL.

It sends a tool loop and a follow-up as the service NAME, and then the loop alone: with content
switched off as NAME-hidden, and under the SDK's limits as NAME-cut and NAME-dropped.
"""

import json
import os
import sys
from contextlib import contextmanager

from openai import AsyncOpenAI, OpenAI
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

SYSTEM = "Answer briefly."
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]
LIMITS = {
    "": {},
    "-hidden": {},
    "-cut": {"max_span_attribute_length": 24},
    "-dropped": {"max_span_attributes": 10},
}


def weather(city: str) -> str:
    return f"Rain in {city}"


def openai_agent(url, provider, session_key):
    client = OpenAI(base_url=url, api_key="dummy")
    messages = [{"role": "system", "content": SYSTEM}]

    def ask(question):
        messages.append({"role": "user", "content": question})
        request = {"http.request.method": "POST", session_key: "s1"}
        with provider.get_tracer("app").start_as_current_span("POST /chat", attributes=request):
            while True:
                reply = client.chat.completions.create(model="m", messages=messages, tools=TOOLS)
                message = reply.choices[0].message
                messages.append(message.model_dump(exclude_none=True))
                if not message.tool_calls:
                    return
                for call in message.tool_calls:
                    found = weather(**json.loads(call.function.arguments))
                    messages.append({"role": "tool", "tool_call_id": call.id, "content": found})

    return ask


@contextmanager
def openinference(url, provider, shows):
    from openinference.instrumentation.openai import OpenAIInstrumentor

    for name in ("OPENINFERENCE_HIDE_INPUTS", "OPENINFERENCE_HIDE_OUTPUTS"):
        os.environ[name] = str(not shows)
    OpenAIInstrumentor().instrument(tracer_provider=provider)
    yield openai_agent(url, provider, "session.id")
    OpenAIInstrumentor().uninstrument()


@contextmanager
def openllmetry(url, provider, shows):
    from opentelemetry.instrumentation.openai import OpenAIInstrumentor

    os.environ["TRACELOOP_TRACE_CONTENT"] = str(shows).lower()
    OpenAIInstrumentor().instrument(tracer_provider=provider)
    yield openai_agent(url, provider, "traceloop.association.properties.session_id")
    OpenAIInstrumentor().uninstrument()


@contextmanager
def pydantic_ai(url, provider, shows):
    from pydantic_ai import Agent, InstrumentationSettings
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    Agent.instrument_all(InstrumentationSettings(tracer_provider=provider, include_content=shows))
    client = AsyncOpenAI(base_url=url, api_key="dummy")
    model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))
    agent, history = Agent(model, instructions=SYSTEM, tools=[weather]), []

    def ask(question):
        result = agent.run_sync(question, message_history=history, conversation_id="s1")
        history.extend(result.new_messages())

    yield ask


def main(name, model_url, traces_url):
    for ending, limits in LIMITS.items():
        resource, shows = Resource({"service.name": name + ending}), ending != "-hidden"
        provider = TracerProvider(resource=resource, span_limits=SpanLimits(**limits))
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(traces_url, timeout=60)))
        with globals()[name](model_url, provider, shows) as ask:
            ask("What is the weather in Oslo?")
            if not ending:
                ask("Do I need a coat?")
        provider.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
