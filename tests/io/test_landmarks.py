"""Tables of landmarks, as spreadsheets save them."""

import pytest

from sonosweep import InputError
from sonosweep.io.poses.landmarks import read_frame_landmarks, read_landmark_pairs

PAIRS = "name,part_x,part_y,full_x,full_y\nmedian nerve,1,2,3,4\nsummit,5,6,7,8\n"


@pytest.mark.parametrize("last", ["Total,6,8,10,12", "Mean:,3,4,5,6", ",Grand total,8,,12"])
def test_a_row_that_sums_up_is_no_pair(tmp_path, last):
    (path := tmp_path / "a.csv").write_text(PAIRS + last)

    assert read_landmark_pairs(path).tolist() == [[1, 2, 3, 4], [5, 6, 7, 8]]


def test_a_median_may_be_either(tmp_path):
    (path := tmp_path / "a.csv").write_text(PAIRS + "Median,3,4,5,6")

    with pytest.raises(InputError, match=r"Line 4 .* 'Median'"):
        read_landmark_pairs(path)


def test_neither_totals_nor_notes_are_landmarks_in_frames(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("Name;Frame;X (px);Y (px)\na;7;10;30,5\nb;21;50;4\nTotal;28;60;34,5\nBy eye\n")

    assert read_frame_landmarks(path, None).tolist() == [[7, 10, 30.5], [21, 50, 4]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("frame,x_mm,y_mm\n1,2,3\n", "millimetres"),
        ("", "not a table"),
        ("frame,x,y,x\n1,2,3,4\n", "two columns"),
        ("frame,x,y\n1,2,3\n4,5,\n", "Line 3 .* lacks"),
    ],
)
def test_faulty_landmarks_in_frames_name_their_fault(tmp_path, text, cause):
    (path := tmp_path / "a.csv").write_text(text)

    with pytest.raises(InputError, match=cause):
        read_frame_landmarks(path, None)
