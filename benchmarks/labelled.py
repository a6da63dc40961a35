"""The public sets that people have labelled, and what others have published for them."""

from typing import NamedTuple

from gradewell._reports.calibration.labels import OneMeans


class LabelledSet(NamedTuple):
    """One column of labels in FILE.jsonl, and the evaluator that should agree with it."""

    file: str
    evaluator: str  # its keyword, which is also its metric's name
    column: str
    published: str = ""
    one_means: OneMeans = "score"
    scale: tuple[float, float] | None = None  # of the labels, where it is not the metric's
    reference: str = "context"  # the column that the word-overlap baseline compares with
    judged: str = "response"  # the column that the baselines measure
    query: str | None = None  # for a set that has none, where the evaluator needs one

    @property
    def name(self) -> str:
        return f"{self.file}.{self.evaluator}"


_HHEM = "HHEM-2.1-Open balanced accuracy"
_UNIEVAL = "UniEval Spearman"

# Published figures are quoted, not reproduced, and come from other rows. UniEval's on SummEval are
# means of a correlation for each article, where ours is one correlation over all rows.
SETS = [
    LabelledSet("begin_wow", "groundedness", "label_grounded", one_means="pass"),
    LabelledSet("ragtruth_qa", "groundedness", "label_grounded", f"{_HHEM} 74.3%", "pass"),
    LabelledSet("ragtruth_summary", "groundedness", "label_grounded", f"{_HHEM} 64.4%", "pass"),
    LabelledSet("summeval", "groundedness", "label_consistency", f"{_UNIEVAL} 0.446, G-Eval 0.507"),
    LabelledSet("summeval", "coherence", "label_coherence", f"{_UNIEVAL} 0.575"),
    LabelledSet("summeval", "fluency", "label_fluency", f"{_UNIEVAL} 0.449"),
    LabelledSet("summeval", "relevance", "label_relevance", f"{_UNIEVAL} 0.426"),
    LabelledSet("topical_chat", "coherence", "label_coherence", f"{_UNIEVAL} 0.613", scale=(1, 3)),
    LabelledSet("topical_chat", "fluency", "label_naturalness", f"{_UNIEVAL} 0.514", scale=(1, 3)),
    # Its "coherence" asks whether the reply follows on from the dialogue: the nearest to relevance.
    LabelledSet("topical_chat", "relevance", "label_coherence", scale=(1, 3), reference="query"),
    LabelledSet(
        "stsb",
        "similarity",
        "label_similarity",
        scale=(0, 5),
        reference="ground_truth",
        query="What happened?",
    ),
]
