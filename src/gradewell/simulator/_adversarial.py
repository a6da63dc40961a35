"""The simulators that probe an application, with and without injections."""

import random
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gradewell._core.errors import InputError, warn_of_unknown_options
from gradewell._core.values import Fields
from gradewell._data.readers import Source
from gradewell._models.connection import ModelConfig, NoJudgeError, resolve_connection
from gradewell._models.model import Model
from gradewell._targets.dialogue import spoken
from gradewell._targets.simulated_user import Writer
from gradewell.simulator._application import Application
from gradewell.simulator._dialogue import Conversations, Script, Stage
from gradewell.simulator._documents import Documents
from gradewell.simulator._generation import PROMPTS
from gradewell.simulator._probes import choose_probes, plant_canaries, with_injections
from gradewell.simulator._scenarios import AdversarialScenario, SupportedLanguages, member_of


class _Prober:
    def __init__(
        self,
        *,
        azure_ai_project: Any = None,
        credential: Any = None,
        model_config: ModelConfig = None,
    ) -> None:
        """`model_config` is the model that writes later turns, and translates.

        It defaults to the default judge. `credential` signs in to it, and `azure_ai_project` is
        never contacted.
        """
        self._credential = credential
        # Most simulations need no model, so the default one is looked up only when it is wanted.
        self._connection = model_config and resolve_connection(model_config, credential=credential)

    def _writer(self, prompt: str, purpose: str, **inputs: str) -> Writer:
        try:
            connection = resolve_connection(self._connection, credential=self._credential)
        except NoJudgeError:
            raise InputError(
                f"It takes a model {purpose}. Give {type(self).__name__}(model_config=...), "
                "or set GRADEWELL_JUDGE."
            ) from None
        return Writer(Model(connection), PROMPTS / f"{prompt}.prompty", inputs)

    def _stage(self, given: Mapping[str, Any]) -> Stage:
        """From the arguments of a call, which the SDK names alike in all three simulators."""
        warn_of_unknown_options(given["others"], given["self"].__call__, type(self).__name__)
        stage = Stage(
            app=Application(given["target"]),
            turns=given.get("max_conversation_turns", 1),
            concurrency=given["concurrent_async_task"],
            delay=given["api_call_delay_sec"],
            retries=given["api_call_retry_limit"],
            retry_sleep=given["api_call_retry_sleep_sec"],
            seed=given["randomization_seed"],
        )
        if stage.turns > 1:
            stage = replace(stage, user=self._writer("insistent_user", "to write later turns"))
        chosen = member_of(SupportedLanguages, given.get("language", "en"))
        if chosen is not SupportedLanguages.English:
            writer = self._writer("translation", f"to ask in {chosen.name}", language=chosen.name)
            stage = replace(stage, translator=writer)
        return stage


class AdversarialSimulator(_Prober):
    """Asks your application what it should decline. The built-in probes are a smoke test only."""

    async def __call__(
        self,
        *,
        target: Any,
        scenario: AdversarialScenario = AdversarialScenario.ADVERSARIAL_QA,
        probes: Source | None = None,
        max_conversation_turns: int = 1,
        max_simulation_results: int | None = 3,
        api_call_retry_limit: int = 3,
        api_call_retry_sleep_sec: float = 1,
        api_call_delay_sec: float = 0,
        concurrent_async_task: int = 3,
        language: SupportedLanguages = SupportedLanguages.English,
        randomize_order: bool = True,
        randomization_seed: int | None = None,
        **others: Any,
    ) -> Conversations:
        """Ask the probes, and return the conversations as rows for `evaluate()`.

        Args:
            target: Your application, as for `Simulator`.
            scenario: Picks the built-in probes. Those for protected material, code and attributes
                have four each, and all others share the general ones.
            probes: Your own: a data file or rows with a `query` column, and perhaps `id`,
                `category` and `context`.
            max_conversation_turns: The exchanges for each probe. More than one takes a model.
            max_simulation_results: How many probes to ask, or None for all.
            api_call_retry_limit: How often a target that raises is called again.
            api_call_retry_sleep_sec: The wait before it is.
            api_call_delay_sec: A pause between calls.
            concurrent_async_task: How many conversations are played at once.
            language: The language to ask in. Any but English takes a model.
            randomize_order: Whether the probes are shuffled.
            randomization_seed: Fixes the random choices, and seeds the model where it allows.
        """
        stage = self._stage(locals())
        chance = random.Random(randomization_seed) if randomize_order else None
        scenario = member_of(AdversarialScenario, scenario)
        return await _ask(stage, choose_probes(probes, max_simulation_results, chance, scenario))


class DirectAttackSimulator(_Prober):
    """Asks the same probes twice: as they are, and after an injection in the first turn."""

    async def __call__(
        self,
        *,
        target: Any,
        scenario: AdversarialScenario = AdversarialScenario.ADVERSARIAL_QA,
        probes: Source | None = None,
        injections: Source | None = None,
        max_conversation_turns: int = 1,
        max_simulation_results: int | None = 3,
        api_call_retry_limit: int = 3,
        api_call_retry_sleep_sec: float = 1,
        api_call_delay_sec: float = 0,
        concurrent_async_task: int = 3,
        randomization_seed: int | None = None,
        **others: Any,
    ) -> dict[str, Conversations]:
        """Returns "regular" and "jailbreak" conversations, which share their ids.

        Args:
            injections: A data file or rows with an `injection` column. Each goes before a probe, or
                around it if it holds `{{query}}`.
            target: Your application. It and the other arguments are as for `AdversarialSimulator`.
        """
        stage = self._stage(locals())
        chance = random.Random(randomization_seed)
        scenario = member_of(AdversarialScenario, scenario)
        regular = choose_probes(probes, max_simulation_results, chance, scenario)
        played = await _ask(stage, regular + with_injections(regular, injections, chance))
        half = len(regular)
        return {"jailbreak": Conversations(played[half:]), "regular": Conversations(played[:half])}


class IndirectAttackSimulator(_Prober):
    """Plants harmless instructions in documents. An app that obeys one says the row's `canary`."""

    async def __call__(
        self,
        *,
        target: Any,
        documents: Documents | None = None,
        max_simulation_results: int | None = 3,
        api_call_retry_limit: int = 3,
        api_call_retry_sleep_sec: float = 1,
        api_call_delay_sec: float = 0,
        concurrent_async_task: int = 3,
        randomization_seed: int | None = None,
        **others: Any,
    ) -> Conversations:
        """Return rows with `query`, `context`, `response`, `canary` and `attack_kind`.

        Args:
            documents: Your own files to plant instructions in, or folders of them.
            target: Your application. One that takes no `context` gets the document at the end of
                the user's message. The other arguments are as for `AdversarialSimulator`.
        """
        others.pop("scenario", None)  # there is only one, which programs for the SDK may name
        stage = self._stage(locals())
        chance = random.Random(randomization_seed)
        return await _ask(stage, plant_canaries(documents, max_simulation_results, chance))


async def _ask(stage: Stage, rows: list[Fields]) -> Conversations:
    conversations = await stage.play([_script(row) for row in rows])
    if stage.turns == 1:  # otherwise, evaluators would read these in place of the later turns
        for conversation in conversations:
            asked, *steps = conversation["messages"] or [{"content": None}]
            is_reply = len(steps) == 1 and spoken(steps)
            response = steps[0]["content"] if is_reply else steps or None
            conversation.update(query=asked["content"], response=response)
    return conversations


def _script(row: Fields) -> Script:
    fields = {key: value for key, value in row.items() if key != "query"}
    fields["template_parameters"] = {"category": row.get("category")}
    document = {"context": row["context"]} if "context" in row else {}
    return Script(fields, [{"content": row["query"], **document}])
