"""The composition root of the API process."""

import threading

from app.config import Settings
from app.queue.publisher import JobPublisher
from app.services.alerts import AlertService
from app.services.aliases import AliasService
from app.services.comparisons import ComparisonService
from app.services.datasets import DatasetService
from app.services.drift import DriftService
from app.services.evaluation import EvaluationService
from app.services.feeds import FeedService
from app.services.health import HealthService
from app.services.jobs import JobService
from app.services.losses import DatasetLossService
from app.services.models import ModelService
from app.services.monitors import MonitorService
from app.services.prediction import PredictionService
from app.services.reconciler import Reconciler
from app.services.submission import JobSubmitter
from app.store import Store
from app.store.storage_marker import register_storage


class ServiceContainer:
    """Owns the store, the publisher and the reconciler, and builds the services from them.

    Each service receives only the repositories that it uses. Services are thread-safe, and their
    methods may block.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        store = self.store = Store(settings)
        self._publisher = JobPublisher(settings)
        self._reconciler = Reconciler(settings, store, self._publisher)

        # Cache any model that can be loaded. Admission control evicts models to reclaim memory.
        store.models.cache.capacity_bytes = settings.max_api_memory_bytes
        self.caches = (store.datasets.cache, store.models.cache)

        self.datasets = DatasetService(store.datasets)
        self.dataset_losses = DatasetLossService(store.datasets)
        self.models = ModelService(store.models)
        self.evaluation = EvaluationService(store.models, store.datasets)
        self.drift = DriftService(store.models, store.datasets)
        self.aliases = AliasService(store.aliases, store.models, self.evaluation)
        submitter = JobSubmitter(store.datasets, store.models, store.submissions, self._publisher)
        self.jobs = JobService(store.jobs, store.curves, submitter)
        self.comparisons = ComparisonService(store.comparisons, store.jobs, store.curves, submitter)
        self.monitors = MonitorService(store.monitors)
        self.alerts = AlertService(self.monitors, store.alerts)
        self.feeds = FeedService(self.monitors, store.monitors, store.models)
        self.prediction = PredictionService(store.models, store.datasets, self.feeds)
        self.health = HealthService(store.workers, store.jobs, store.blobs, self._publisher)

    def start_background_tasks(self) -> None:
        self._reconciler.start()
        self.monitors.start_maintenance()
        # In a thread, so that unreachable storage does not delay startup.
        threading.Thread(
            target=register_storage, args=[self.store.database, self.store.blobs], daemon=True
        ).start()

    def close(self) -> None:
        self._reconciler.stop()
        self.monitors.stop_maintenance()
        self._publisher.close()
        self.store.close()
