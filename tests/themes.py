"""A run whose rows fail for known reasons, and a judge's script that sorts them."""

import gradewell as gw

REASONS = [
    *("It refuses to help.", "It invents a date.", "It is rude.", "It invents a price."),
    *("It refuses again.", "It invents a name.", "", ""),
]


class Quality:
    metrics = (gw.Metric("quality", low=1, high=5, threshold=3),)

    def __call__(self, *, fault):
        return {"quality": 1 if fault else 5, "reason": fault}


def failing_run(reasons=REASONS):
    data = [{"query": f"Question {n}?", "fault": each} for n, each in enumerate(reasons, 1)]
    return gw.evaluate(data=data, evaluators={"quality": Quality()})


def sorter(request, refusals="Refusals"):
    if "<causes-" not in request.text:
        further = [("Invented facts", "It makes things up."), ("invented FACTS", ""), ("Other", "")]
        return {
            "commonest_cause": {"name": refusals, "description": "It will not answer."},
            "further_causes": [{"name": name, "description": text} for name, text in further],
        }
    if "It refuses" in request.text:
        return {"theme": refusals}
    return {"theme": "Invented facts" if "It invents" in request.text else "other"}
