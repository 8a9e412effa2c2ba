"""A stage's options. Each of these is laid over the one before: its `[[stage]]` table, `[options]`, the
profile, a module's table, and the command line."""

from collections.abc import Iterator, Mapping, Sequence

from kairo_tool.diagnostics import CompileError, Diagnostic
from kairo_tool.engine.passes import EVERY_PASS, PHASES, Pass, PassOptions
from kairo_tool.engine.request import Request
from kairo_tool.engine.stage import Options, Stage
from kairo_tool.errors import KairoError, suggest
from kairo_tool.project.config import Config
from kairo_tool.project.places import KeyPath
from kairo_tool.project.validation import Layer, validate


class StageOptions:
    def __init__(self, config: Config, passes: Sequence[Pass], request: Request) -> None:
        self._config, self._request = config, request
        self.homes = {each.name: PHASES[each.phase] for each in passes}
        """The stage that runs each pass."""
        if request.profile is not None and request.profile not in config.profiles:
            known = config.profiles
            hint = suggest(request.profile, known) if known else "toolchain.toml has no [profile.NAME] table"
            raise KairoError(f"--profile {request.profile}: there is no such profile; {hint}")
        for flag, names, others in (
            ("--extra-pass", request.extra_passes, []),
            ("--skip-pass", request.skip_passes, []),
            ("--print-before", request.print_before, [EVERY_PASS]),
            ("--print-after", request.print_after, [EVERY_PASS]),
        ):
            for name in set(names).difference(self.homes, others):
                raise KairoError(
                    f"{flag} {name}: there is no such pass; {suggest(name, [*self.homes, *others])}"
                )

    def of(
        self, stage: Stage, step_id: str, listed: Layer | None = None, module: str | None = None
    ) -> Options:
        own = [Layer(("module", module), self._config.modules[module].options)] if module else []
        layers = [*filter(None, [listed]), *self._layers(stage, step_id, self._request.profile), *own]
        options = self._with_command_line(stage, step_id, layers)
        if not isinstance(options, PassOptions):
            return options
        extra, skip = (
            [name for name in names if self.homes[name] == stage.name]
            for names in (self._request.extra_passes, self._request.skip_passes)
        )
        skip += [name for name in options.skip_passes if name not in extra]
        return options.model_copy(
            update={"extra_passes": [*options.extra_passes, *extra], "skip_passes": skip}
        )

    def check(self, stages: Mapping[str, Stage], listed: Mapping[str, Layer]) -> None:
        """Refuse a fault in any table, so that none waits for the day when its profile is used."""
        faults: list[Diagnostic] = []
        for name in self._request.options:
            if name not in stages:
                raise KairoError(f"--option: there is no stage '{name}'; {suggest(name, stages)}")
        for profile in (None, *self._config.profiles):
            at, tables = self._tables(profile)
            for name in tables:
                if name not in stages:
                    place = self._config.places.key(*at, name)
                    faults.append(Diagnostic(f"unknown stage '{name}'", place, suggest(name, stages)))
                    continue
                below = [listed[name]] if name in listed else []
                try:
                    self._validated(stages[name], [*below, *self._layers(stages[name], name, profile)])
                except CompileError as error:
                    faults += error.diagnostics
        if faults:
            raise CompileError(*dict.fromkeys(faults))

    def _with_command_line(self, stage: Stage, step_id: str, layers: Sequence[Layer]) -> Options:
        options = self._validated(stage, layers)
        given = self._request.options
        if not (table := {**given.get(stage.name, {}), **given.get(step_id, {})}):
            return options
        try:
            return self._validated(stage, [*layers, Layer((), table)])
        except CompileError as error:
            fault = error.diagnostics[0]
            raise KairoError(
                f"--option for {step_id}: {fault.message}" + f"; {fault.hint}" * bool(fault.hint)
            ) from None

    def _tables(self, profile: str | None) -> tuple[KeyPath, Mapping[str, Mapping[str, object]]]:
        config = self._config
        return (("profile", profile), config.profiles[profile]) if profile else (("options",), config.options)

    def _layers(self, stage: Stage, step_id: str, profile: str | None) -> Iterator[Layer]:
        """A table that is named after a stage serves each use of it, and one named after an id that use."""
        for at, tables in map(self._tables, dict.fromkeys([None, profile])):
            for name in filter(tables.__contains__, dict.fromkeys([stage.name, step_id])):
                yield Layer((*at, name), tables[name])

    def _validated(self, stage: Stage, layers: Sequence[Layer]) -> Options:
        options = validate(stage.options, layers or [Layer((), {})], self._config.places)
        if isinstance(options, PassOptions) and (
            faults := list(self._unknown_passes(stage, options, layers))
        ):
            raise CompileError(*faults)
        return options

    def _unknown_passes(
        self, stage: Stage, options: PassOptions, layers: Sequence[Layer]
    ) -> Iterator[Diagnostic]:
        own = [name for name, home in self.homes.items() if home == stage.name]
        for key, at in {
            key: at for at, table in layers for key in PassOptions.model_fields if key in table
        }.items():
            for name in (name for name in getattr(options, key) if name not in own):
                hint = (
                    f"it belongs to the stage '{self.homes[name]}'"
                    if name in self.homes
                    else suggest(name, own)
                )
                place = self._config.places.string(name, *at, key)
                yield Diagnostic(f"the stage '{stage.name}' has no pass '{name}'", place, hint)
