"""Admission control: bounds the memory and the threads that requests use together."""

from app.api.admission.context import admitted, get_admission, run_admitted
from app.api.admission.middleware import AdmissionMiddleware

__all__ = ["AdmissionMiddleware", "admitted", "get_admission", "run_admitted"]
