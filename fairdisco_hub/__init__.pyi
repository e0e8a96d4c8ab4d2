# The public names, each once. lazy_loader reads this file, and so do type checkers and the docs.
from .app.interface import build_app as build_app
from .data.loading import load_dataset as load_dataset
from .errors import FairDiscoError as FairDiscoError
from .evaluate_modules import load_metric as load_metric
from .images.cache import CacheContents as CacheContents
from .images.cache import clear_cache as clear_cache
from .images.cache import list_cache as list_cache
from .methods.base import Method as Method
from .methods.registry import register_method as register_method
from .models.classifier import FairDisCo as FairDisCo
from .models.onnx_model import OnnxModel as OnnxModel
from .publishing.export import ExportResult as ExportResult
from .publishing.export import export_model as export_model
from .publishing.hub import PublishResult as PublishResult
from .publishing.hub import publish_model as publish_model
from .records.audit import Audit as Audit
from .records.audit import Comparison as Comparison
from .records.operating_point import OperatingPoint as OperatingPoint
from .records.result import Record as Record
from .reports.api import audit as audit
from .reports.api import compare as compare
from .reports.audit import ComparisonReport as ComparisonReport
from .reports.audit import Report as Report
from .reports.boards.build import build_leaderboard as build_leaderboard
from .reports.runs import RunReport as RunReport
from .reports.runs import load_run as load_run
from .scoring.benchmark import BenchmarkResult as BenchmarkResult
from .scoring.benchmark import run_benchmark as run_benchmark
from .scoring.threshold import choose_threshold as choose_threshold
from .scoring.threshold import restore_threshold as restore_threshold
from .training.run import train_model as train_model
from .training.sweep import SweepResult as SweepResult
from .training.sweep import SweptRun as SweptRun
from .training.sweep import run_sweep as run_sweep

__version__: str
