from worker.metrics import CoreMeasurements as CoreMeasurements
from worker.metrics import Observer as Observer
from worker.metrics import count_request as count_request
from worker.metrics import install_runtime as install_runtime
from worker.metrics import is_idle as is_idle
from worker.metrics import log as log
