from tidegate.incident.datahub import answers_in as answers_in
from tidegate.incident.datahub import receipt_properties as receipt_properties
from tidegate.incident.datahub import receipts_in as receipts_in
from tidegate.incident.datahub import with_recorded_window as with_recorded_window
