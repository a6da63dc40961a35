"""Binding a step whose inputs are paths, such as item.query and sample.output_text."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from gradewell._core.errors import InputError, warn
from gradewell._core.values import Fields
from gradewell._data.binding import Binding, Source, truth_columns
from gradewell._data.input_names import spellings_of
from gradewell._data.namespaces import (
    JSON,
    TEXT,
    TEXT_PLACES,
    TOOL_PLACES,
    TOOLS,
    item_of,
    names_read,
    overlaid,
    response_name,
    sample_of,
    split,
)
from gradewell._data.paths import Path, find_name, find_path, leaves

if TYPE_CHECKING:
    from gradewell._data.mapping import Binder

_SAMPLE_TEXT = f"sample.{TEXT}"


@dataclass(frozen=True)
class PathBinding(Binding):
    """Gives `item` and `sample` whole. A source such as "item.x" replaces one name in them."""

    reads_sample: bool

    def inputs(self, fields: Fields, output: Fields | None) -> Fields:
        found: dict[str, Fields] = {"item": {}, "sample": {}}
        for key, source in self.sources.items():
            namespace, _, name = key.partition(".")
            found[namespace][name] = source.value(fields, output)
        given = found["sample"].pop("", None)
        return {
            "item": overlaid(item_of(fields), found["item"]),
            "sample": sample_of(given, found["sample"]) if self.reads_sample else {},
        }


class PathBinder:
    """Keeps the two apart, so that no alias makes a grader compare a value with itself."""

    def __init__(
        self, binder: "Binder", name: str, paths: tuple[str, ...], mapped: Mapping[str, Source]
    ) -> None:
        self._binder = binder
        self._name = name
        self._paths = paths
        self._item = item_of(binder.outline)
        self._item_names = names_read(paths, "item")
        self._sample_names = names_read(paths, "sample")
        self._reads_text = bool(self._sample_names & {"", TEXT, JSON})
        self._sources = {self._path_of(key): source for key, source in mapped.items()}
        self._needed: list[str] = []

    def _path_of(self, key: str) -> str:
        """What a key of the mapping stands for."""
        if key == "sample" or key.startswith(("item.", "sample.")):
            return key
        is_of_sample = key in (TEXT, JSON, TOOLS) or key in self._sample_names
        return f"sample.{key}" if is_of_sample and key not in self._item_names else f"item.{key}"

    def binding(self) -> PathBinding:
        if self._sample_names:
            self._bind_sample()
            for key, source in self._sources.items():
                if key.startswith("item.") and key != "item.response" and source.column:
                    self._sources[key] = Source(column=source.column)  # the item is the row
        for path in self._paths:
            namespace, head, rest = split(path)
            if rest:
                (self._need_of_item if namespace == "item" else self._need_of_sample)(head, rest)
        sources = self._sources
        needed = dict.fromkeys(self._needed)
        from_target = tuple(k for k in needed if sources[k].outputs and not sources[k].column)
        return PathBinding(sources, from_target, False, False, bool(self._sample_names))

    def _bind_sample(self) -> None:
        sources, has_target = self._sources, self._binder.has_target
        if has_target:
            sources.setdefault("sample", Source(outputs=("",)))
        elif "sample" in self._binder.outline:
            sources.setdefault("sample", Source(column=("sample",)))
        elif "sample" in self._item:
            sources.setdefault("sample", Source(column=self._column("sample")))
        if not self._reads_text or _SAMPLE_TEXT in sources:
            return
        if response := sources.get("item.response"):
            sources[_SAMPLE_TEXT] = response
            if response.outputs and "response" in self._item:  # the row's own stays the item's
                del sources["item.response"]
        elif has_target:
            sources[_SAMPLE_TEXT] = Source(outputs=TEXT_PLACES)
        elif not self._sample_has(TEXT_PLACES):
            name = response_name(self._item, self._paths)
            if name and (name == "response" or name.casefold() not in truth_columns(sources)):
                sources[_SAMPLE_TEXT] = Source(column=self._column(name))

    def _need_of_item(self, head: str, rest: str) -> None:
        if self._is_mapped("item", head, rest):
            return
        is_targets = head == "response" and self._binder.has_target and not self._sample_names
        if find_path(self._item, rest, in_outline=True) is not None:
            if is_targets:
                warn(
                    f"{self._name} grades the data's own response, not the target's. "
                    f"For the target's, write {{{{{_SAMPLE_TEXT}}}}}."
                )
            return
        source = Source(outputs=TEXT_PLACES) if is_targets else self._by_alias(head)
        if source is None:
            is_wrapped = self._item is not self._binder.outline
            raise self._no_column(f"item.{rest}" if is_wrapped else rest, rest)
        self._sources[f"item.{head}"] = source
        self._needed.append(f"item.{head}")

    def _by_alias(self, head: str) -> Source | None:
        taken = self._item_names | ({"response", "answer"} if self._reads_text else set())
        taken |= truth_columns(self._sources)
        for alias in spellings_of(head)[1:]:
            if alias in taken or find_name(head, self._item):
                continue
            if source := self._sources.get(f"item.{alias}"):
                return source
            if name := find_name(alias, self._item):
                return Source(column=self._column(name))
        return None

    def _need_of_sample(self, head: str, rest: str) -> None:
        if self._is_mapped("sample", head, rest):
            return
        if head in (TEXT, JSON):
            if head == JSON and self._sample_has([JSON]):
                return
            if not self._is_mapped("sample", TEXT, TEXT) and not self._sample_has(TEXT_PLACES):
                raise self._no_column("response", "response", f" for sample.{head}")
        elif not self._binder.has_target:
            places = (*TOOL_PLACES, "choices") if head == TOOLS else (rest,)
            if not self._sample_has(places):
                raise self._no_column(f"sample.{rest}", f"sample.{rest}")
        elif head != TOOLS and self._sources["sample"].outputs == ("",):
            self._sources[f"sample.{head}"] = Source(outputs=(head,))
            self._needed.append(f"sample.{head}")

    def _is_mapped(self, namespace: str, *names: str) -> bool:
        keys = [key for name in names if (key := f"{namespace}.{name}") in self._sources]
        self._needed += keys
        return bool(keys)

    def _sample_has(self, places: tuple[str, ...] | list[str]) -> bool:
        """Whether the rows' own sample has one of these. One that is no dict is all text."""
        source = self._sources.get("sample")
        if source is None or source.column is None:
            return bool(source and source.literal)
        shape: object = self._binder.outline
        for key in source.column:
            shape = shape[0 if isinstance(key, int) else key]  # type: ignore[index]
        if not isinstance(shape, dict):
            return TEXT in places
        return any(find_path(shape, place, in_outline=True) is not None for place in places)

    def _column(self, name: str) -> Path:
        wrapped = self._binder.outline.get("item")
        return ("item", name) if isinstance(wrapped, dict) and name in wrapped else (name,)

    def _no_column(self, column: str, key: str, purpose: str = "") -> InputError:
        binder = self._binder
        if "." in column or self._item is not binder.outline:  # the nested names are what helps
            names = [".".join(map(str, path)) for path, _ in leaves(binder.outline)]
            binder = replace(binder, outline=dict.fromkeys(names))
        return binder.no_column(column, f"which {self._name} needs{purpose}", key)
