"""What is stored about a run, apart from its cases and records."""

from typing import Any, Literal

from msgspec import Struct, field

from kurabe.core.judgement import GivenLabels, Judging
from kurabe.core.prompt import PromptForm
from kurabe.core.race import RaceLog
from kurabe.core.record import Spend
from kurabe.core.search import SearchLog


class ArmInfo(Struct, frozen=True):
    """One way of asking: model, prompt, strategy and noise."""

    model: str
    """For replies made elsewhere, the file and column that they came from."""
    strategy: str
    prompt: str | None = None
    """The prompt's name; None for the built-in prompt."""
    noise: str | None = None
    engine: str = ""
    """How the model was run: its endpoint, or engine, precision and revision."""
    name: str = ""
    """The user's own, from an experiment's `arms`."""
    tree: dict[str, Any] = {}
    """The strategy as `{"name": ..., "arguments": {...}}`, with its parts as trees too."""
    instruction: str | None = None
    """The user's own, in place of the task's."""
    options: dict[str, Any] = {}
    """The options that would build this arm again: its models, tools and plugins, by name."""
    unsavable: str = ""
    """Why no options could: it holds an object that cannot be imported."""
    prompt_form: PromptForm = ""


class RunInfo(Struct, kw_only=True):
    """A run's plan and state."""

    id: str
    created: str
    """ISO 8601, UTC."""
    task: str
    task_settings: dict[str, Any]
    """With `task`, enough to rebuild the task."""
    arms: list[ArmInfo]
    data: list[str]
    data_hash: str
    cases: int
    """How many were drawn."""
    pool_hash: str | None = None
    """Names the stored pool of examples, as `data_hash` names the stored cases."""
    templates: dict[str, str] = {}
    """The text of each of the user's prompt files, by name."""
    repeats: int = 1
    seed: int = 0
    margin: float = 0.02
    target_error: float | None = None
    """The error rate for which the user wants a confidence threshold."""
    command: str = ""
    versions: dict[str, str] = {}
    state: Literal["running", "complete", "incomplete", "interrupted"] = "running"
    stopped: str = ""
    """Why it ended early, in a sentence."""
    notes: list[str] = []
    """Warnings about the data, and adaptations made for a service."""
    spent: Spend = field(default_factory=Spend)
    """What the latest invocation really sent, stored calls aside."""
    race: RaceLog | None = None
    experiment: dict[str, Any] = {}
    fitted: dict[int, dict[str, Any]] = {}
    """What each arm's strategies learnt before the run, by arm."""
    name: str = ""
    """The user's own, from an experiment's `suite`."""
    user_code: dict[str, list[str]] | None = None
    """The hashes that each of the user's modules and objects had. None if they were not kept."""
    resumed: bool = False
    """It keeps replies that the user's code gave in an earlier invocation."""
    served: dict[str, dict[str, float]] = {}
    """By model identity, each name that its server reported in this run's replies, with the time
    of the latest such reply; 0 if they all came from the store."""
    metric: dict[str, Any] = {}
    """A description of what gates and diffs compare, unless that is the mean of the scores."""
    search: SearchLog | None = None
    judging: Judging | None = None
    labels: GivenLabels | None = None
    waiting: str = ""
    """The batch that it was waiting for when it was last saved, in a sentence."""
