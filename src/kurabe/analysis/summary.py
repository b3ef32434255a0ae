"""The result of a run's analysis, as `--json` prints it and every report shows it.

Scores are fractions unless `Summary.scales` says otherwise, and intervals are 95%.
Arms are named by their index in `Summary.arms`.
Nothing here is NaN or infinite: what is unknown is None or absent. Reports compute nothing.
"""

from typing import Any, Literal

from msgspec import Struct

from kurabe.core.outcome import ConfidenceSource
from kurabe.core.race import RaceLog
from kurabe.core.scale import FRACTION, Scale
from kurabe.core.search import SearchLog

Verdict = Literal["better", "worse", "undecided"]


class Estimate(Struct, frozen=True):
    """A score with its interval."""

    value: float
    low: float | None
    """None for a corpus or macro score after a race, and for a strategy's part under groups."""
    high: float | None
    cases: int
    """How many cases it rests on. A case counts once, however many repeats it had."""


class Comparison(Struct, frozen=True):
    """Arm `b` against arm `a`, on the cases that both have."""

    a: int
    b: int
    difference: float | None
    """b minus a; None when they share no scored case."""
    low: float
    high: float
    p: float
    p_adjusted: float
    """By Holm's method, over the comparisons of the same kind."""
    verdict: Verdict
    """Said of b. Where lower is better, a negative difference is the better one."""
    cases: int
    kind: Literal["arms", "noise", "baseline"] = "arms"
    """For "noise", one arm is the other's clean twin. For "baseline", `a` is -1."""
    method: str = ""
    a_wins: int = 0
    """The cases on which a did better."""
    b_wins: int = 0
    cases_needed: int | None = None
    """If undecided, about how many cases in all would find `gap`, four times in five."""
    gap: float | None = None
    """The difference seen, or the margin if that is larger."""
    groups: int | None = None
    """How many groups the cases are in, if they are grouped."""


class Cost(Struct, frozen=True):
    """What some model calls took. Tokens and dollars are None unless known for every call."""

    calls: float
    input_tokens: float | None
    output_tokens: float | None
    seconds: float | None
    """The calls' own times, added up. A batch does not give them."""
    dollars: float | None


class Latency(Struct, frozen=True):
    """Percentiles of the seconds that an attempt's model calls and tools took, errors aside."""

    p50: float
    p95: float


class LabelScore(Struct, frozen=True):
    """One label's precision, recall and F1."""

    label: str
    cases: int
    """The cases that expect it."""
    precision: Estimate | None
    """None when it was never answered."""
    recall: Estimate | None
    """None when it was never expected."""
    f1: Estimate


class Confusion(Struct, frozen=True):
    """Attempts by expected label (rows) and answer (columns)."""

    labels: list[str]
    counts: list[list[int]]
    """Each row has one more column than there are labels: the last is for no answer."""


class TagScore(Struct, frozen=True):
    """The compared metric on the cases that have one value of a tag."""

    axis: str
    value: str
    score: Estimate
    passed: int
    """The cases with full marks on every repeat, out of `score.cases`."""


class FlakyCase(Struct, frozen=True):
    """A case whose repeats did not all score the same."""

    id: str
    scores: list[float]


class Bin(Struct, frozen=True):
    """The answers whose confidence is in one tenth of the scale."""

    low: float
    high: float
    answers: int
    confidence: float
    accuracy: float


class CoveragePoint(Struct, frozen=True):
    """What is kept by accepting only answers whose confidence is at least `threshold`."""

    threshold: float
    coverage: float
    """The share of this source's answers that is kept."""
    accuracy: float


class ConfidenceQuality(Struct, frozen=True):
    """How well one kind of confidence tells right answers from wrong ones."""

    source: ConfidenceSource
    answers: int
    mean: float
    accuracy: float
    constant: bool
    """Every answer had the same confidence, so it is uninformative."""
    correlation: float | None
    """With the score; None when either is constant."""
    auroc: float | None
    brier: float
    calibration_error: float
    bins: list[Bin]
    curve: list[CoveragePoint]
    note: str = ""


class Threshold(Struct, frozen=True):
    """A confidence at and above which the error rate is at most `target`, with 95% certainty."""

    source: ConfidenceSource
    """Answers whose confidence is of another source, or absent, are not covered."""
    target: float
    value: float | None
    """None when no threshold could be guaranteed."""
    cases: int
    """The held-out cases that tested it."""
    coverage: float | None = None
    """The share of those cases that it accepts."""
    error: float | None = None
    """The error rate among the accepted."""
    more_cases: int | None = None
    """Without a value, about how many more cases it takes; None if more would hardly help."""
    sentence: str = ""


class CurvePoint(Struct, frozen=True):
    """A score at some number of samples or examples."""

    size: int
    score: Estimate
    arm: int


class VoteCurve(Struct, frozen=True):
    """The mean score of a majority of a vote's first samples. A tie scores its average."""

    strategy: str
    """The vote, which may be a part of the arm. A part is scored on the cases where it ran."""
    mean_samples: float
    stops_early: bool
    """Each size is then an upper limit, and the vote share is coarser."""
    points: list[CurvePoint]


class PartUse(Struct, frozen=True):
    """How often one part of a fallback ran, and how it scored there."""

    fallback: str
    index: int
    strategy: str
    share: float
    """Of the times that the fallback ran."""
    answered: float
    """The share of its own runs that gave an answer."""
    score: Estimate
    """On the cases where it ran. A part that never ran is not listed."""
    replaced: float | None = None
    """What the part before it had scored on those same cases."""


class ArmSummary(Struct, kw_only=True):
    """One arm's results."""

    model: str
    strategy: str
    cases: int
    """The cases that it ran on, errors included."""
    eliminated: bool = False
    counts: dict[str, int]
    """Its records by status; every status is present."""
    metrics: dict[str, Estimate]
    """A metric that no scored case bears on is absent."""
    name: str
    """What sets it apart from the other arms. Unique within the summary."""
    prompt: str | None = None
    noise: str | None = None
    error_range: tuple[float, float] | None = None
    """The compared score if every error had been wrong or had been right, the lower first."""
    causes: dict[str, int] = {}
    """The commonest causes of records without an answer, each prefixed by its status."""
    spend: Cost | None = None
    """As if it had run alone, cached or not; None for replies made elsewhere."""
    spend_per_case: Cost | None = None
    """The mean over its attempts, errors aside."""
    judge_spend: Cost | None = None
    against_baseline: Comparison | None = None
    labels: list[LabelScore] = []
    confusion: Confusion | None = None
    tags: list[TagScore] = []
    flaky_count: int = 0
    flaky: list[FlakyCase] = []
    """The first hundred."""
    mean_reason_length: float | None = None
    """In characters, over the answers that gave a reason."""
    confidence: list[ConfidenceQuality] = []
    threshold: Threshold | None = None
    """Present when a target error was given and the arm has a confidence."""
    votes: list[VoteCurve] = []
    parts: list[PartUse] = []
    latency: Latency | None = None
    """None unless the time of every attempt is known."""


class BaselineSummary(Struct, frozen=True):
    """The answerer that needs no model."""

    name: str
    metrics: dict[str, Estimate]


class NoiseEffect(Struct, frozen=True):
    """What noise did to an arm. Differences are noisy minus clean, so a loss is negative."""

    arm: int
    clean: int
    noise: str
    score: Comparison
    """Here `a` is always the clean twin."""
    format_rate: Comparison | None


class LearningCurve(Struct, frozen=True):
    """Arms that differ only in their number of examples."""

    name: str
    points: list[CurvePoint]


class DrawSpread(Struct, frozen=True):
    """Arms that differ only in which examples were drawn."""

    name: str
    arms: list[int]
    mean: float
    lowest: float
    highest: float
    sentence: str


class FrontierPoint(Struct, frozen=True):
    """An arm's place on the chart of cost against quality."""

    arm: int
    cost: float
    """For one case, in `Summary.cost_unit`."""
    score: float
    efficient: bool
    """No other arm measured both as cheap and as good, and better in one of the two."""


class Recommendation(Struct, frozen=True):
    """The arm to use."""

    arm: int
    decided: bool
    """It is shown to be within the margin of the best. If not, it merely leads."""
    sentence: str


class MeanGrade(Struct, frozen=True):
    """An arm's mean on a graded rubric, in the scale's own units."""

    check: str
    arm: int
    scale: tuple[int, int]
    mean: Estimate


class PairwiseResult(Struct, frozen=True):
    """An arm against the first, by a judge that saw each pair in both orders."""

    arm: int
    wins: int
    ties: int
    losses: int
    win_rate: Estimate
    """A tie is half a win."""
    order_changed: float | None
    """The share of the pairs put to the judge on which its two verdicts differed. They are ties."""
    comparison: Comparison
    """Its difference is the win rate less a half."""


class Dispute(Struct, frozen=True):
    """A reply on which a person and the judge disagree."""

    id: str
    arm: int
    repeat: int
    judge: float
    human: float
    reason: str
    """The judge's."""
    scale: tuple[int, int] | None


class CorrectedScore(Struct, frozen=True):
    """An arm's score on what was judged, by the judge and the labels together and by each alone."""

    arm: int
    labels: int
    corrected: Estimate
    by_judge: Estimate | None
    by_labels: Estimate


class JudgeSummary(Struct, frozen=True):
    """How people's labels bear the judge out."""

    labels: int
    agreement: float
    """The share of labels within half a grade of the judge's score."""
    kappa: float | None
    """Cohen's, with quadratic weights for grades. None if neither score varies."""
    disputed: list[Dispute]
    """The hundred with the widest gaps."""
    scores: list[CorrectedScore]
    differences: list[Comparison]
    """Of the corrected scores. Their `cases` are those with a label."""
    skipped: int
    pairwise: bool
    """The labels say which of two replies is better."""


class Summary(Struct, kw_only=True):
    """A run's scores, comparisons, verdict and warnings."""

    version: int = 1
    run: str
    task: str
    arms: list[ArmSummary]
    comparisons: list[Comparison]
    """Every pair of arms without noise, and each noisy arm with its clean twin; a < b."""
    metric: str
    """The metric on which arms are compared."""
    metric_names: list[str]
    """Every metric that some arm has, in the order to show them."""
    cases: int
    """How many were drawn."""
    groups: int | None = None
    """How many groups the cases that ran are in, if groups are the unit of the statistics."""
    repeats: int = 1
    margin: float = 0.02
    shared: str = ""
    """What all arms have in common and so is not in their names, such as the model."""
    verdict: list[str] = []
    """One or two plain sentences."""
    leader: int | None = None
    """The arm that measured best, whether or not its lead is real."""
    winner: int | None = None
    """The leader, if it is shown to be the best and missing results could not change that."""
    baseline: BaselineSummary | None = None
    anytime_valid: bool = False
    """After a race, every interval and p-value is of the kind that allows for stopping early."""
    race: RaceLog | None = None
    race_notes: list[str] = []
    noise: list[NoiseEffect] = []
    learning_curves: list[LearningCurve] = []
    draws: list[DrawSpread] = []
    recommendation: Recommendation | None = None
    cost_unit: Literal["dollars", "seconds"] | None = None
    """Dollars when every arm on the frontier has a price, else measured time."""
    frontier: list[FrontierPoint] = []
    """Cheapest first. Arms whose costs cannot be told apart are in order of score."""
    spent: Cost | None = None
    """What the latest invocation really sent; None for replies made elsewhere."""
    warnings: list[str] = []
    """What limits the verdict: an early stop, errors, a ceiling, no gain on the baseline."""
    notes: list[str] = []
    """The run's own notes on its data and services."""
    sections: dict[str, Any] = {}
    """A task's own analyses, by name."""
    scales: dict[str, Scale] = {}
    """The range and direction of each metric that is not a fraction of which more is better."""
    search: SearchLog | None = None
    """The search that chose the second arm, if `optimize` made the run."""
    grades: list[MeanGrade] = []
    pairwise: list[PairwiseResult] = []
    judge: JudgeSummary | None = None
    """Present when the run has human labels."""

    def scale(self, metric: str | None = None) -> Scale:
        """That of a metric; by default, of the one compared."""
        return self.scales.get(metric or self.metric, FRACTION)
