"""`python -m worker`: a Celery worker that trains up to TALWEG_WORKERS jobs concurrently.

With `--until-eof`, it shuts down when its standard input closes, as when its supervisor dies.
"""

import os
import signal
import sys
import threading

from app.system_resources import limit_thread_pools

# Idle BLAS and OpenMP threads busy-wait, on cores that other jobs need.
os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

from worker.celery_app import run_worker


def _terminate_at_eof() -> None:
    while os.read(sys.stdin.fileno(), 4096):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    if "--until-eof" in sys.argv:
        threading.Thread(target=_terminate_at_eof, daemon=True).start()
    limit_thread_pools()
    run_worker()
