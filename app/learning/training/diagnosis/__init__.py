"""Diagnoses a finished job: a verdict, its explanation, and a suggested next request.

`context` reduces the job to a `run_summary`. The `rules` test it against `thresholds` and request
`probes`. Then `messages`, `suggestions` and `warnings` produce the output.
"""

from app.learning.schemas.results import Diagnosis, Verdict
from app.learning.training.diagnosis.context import DiagnosisContext
from app.learning.training.diagnosis.messages import describe_divergence, describe_finding
from app.learning.training.diagnosis.probes import ProbeRunner
from app.learning.training.diagnosis.rules import classify_run
from app.learning.training.diagnosis.suggestions import build_suggestion
from app.learning.training.diagnosis.warnings import collect_training_warnings

__all__ = ["DiagnosisContext", "ProbeRunner", "collect_training_warnings", "diagnose_job"]


def diagnose_job(context: DiagnosisContext) -> Diagnosis:
    verdict: Verdict
    if context.run_summary is None:
        verdict, detail = "diverged", describe_divergence(context)
    else:
        finding = classify_run(context.run_summary, context.probe_losses)
        verdict, detail = finding.verdict, describe_finding(finding, context)
    suggestion = build_suggestion(verdict, context)
    if suggestion is None:
        return Diagnosis(verdict=verdict, detail=detail, suggestion=None)
    detail = f"{detail} The suggestion {suggestion.description}."
    return Diagnosis(verdict=verdict, detail=detail, suggestion=suggestion.request)
