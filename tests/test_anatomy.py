import pytest
from pydicom.sr.codedict import codes

from glandfit import Structure, anatomy


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *(
            (name, "Prostate")
            for name in ("PROSTATE", "prostate_mask", "WholeGland", "Prostata_MR", "prostate_32")
        ),
        *((name, "Peripheral zone") for name in ("PZ", "peripheral_zone", "Prostate PZ")),
        *((name, "Lesion") for name in ("Index lesion", "DIL1", "prostate_tumor")),
        ("PTV_prostate", "PTV"),
        ("CTVp", "CTV"),
        ("Femoral Head Lt", "Femoral head"),
        ("prostatic urethra", "Urethra"),
        *(
            (name, None)
            for name in (
                "Prostate+SV",
                "Prostate_SV",
                "Prostate+3",
                "Prostate 3mm",
                "Prostate-Urethra",
            )
        ),
        *(
            (name, None)
            for name in ("Rectum wall", "Rectum-PTV", "mask", "Segment_1", "Parotid gland", "")
        ),
    ],
)
def test_what_a_name_says(name, kind):
    found = anatomy.kind_of(name)
    assert (found and found.name) == kind


def test_a_code_counts_where_the_name_says_nothing():
    code = anatomy.PROSTATE.code
    assert Structure("Segment_1", code=code).kind is anatomy.PROSTATE
    assert Structure("Rectum", code=code).codes[1] == anatomy.RECTUM.code
    assert Structure("Rectum wall", code=code).codes == (None, None)
    assert Structure("Boost", role="PTV").kind is anatomy.PTV


def test_the_codes_are_those_of_the_standard():
    standard = {each.value for each in codes.SCT.concepts.values()}
    assert [each.name for each in anatomy.KINDS if each.code.value not in standard] == []
