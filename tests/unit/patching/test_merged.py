from tidegate.patching.file_patches import created
from tidegate.patching.merged import without_our_own
from tidegate.patching.model import PatchReport


def test_a_new_file_that_is_still_on_offer_is_offered_again(tmp_path):
    report = PatchReport(files=(created("models/input.sql", "select 1", ""),))
    assert without_our_own(report, report, tmp_path, ()) == report
