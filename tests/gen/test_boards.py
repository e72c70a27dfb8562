import pytest

from bench import catalogue
from boards import BOARD_FILES
from gen.bitstream import check_pins
from gen.boards import is_bundled, load_board
from sw import zoo
from sw.errors import InputError
from sw.serial_port import USUAL_BAUDS

OWN = "chip: ice40up5k\npackage: SG48\nclock_mhz: 12\nclock_pin: 35\nrx: 6\ntx: 9\nbaud: 1000000\n"


def board_file(folder, text):
    (folder / "mine.yaml").write_text(text)
    return folder / "mine.yaml"


def test_the_bundled_boards_have_their_makers_chips_grades_and_clocks():
    boards = {name: load_board(name) for name in BOARD_FILES}
    assert {n: (b.chip.name, b.package, b.speed, b.clock_mhz) for n, b in boards.items()} == {
        **{f"ulx3s-{n}f": (f"LFE5U-{n}F", "CABGA381", 6, 25) for n in (12, 25, 45, 85)},
        "icepi-zero": ("LFE5U-25F", "CABGA256", 6, 50),
        "colorlight-5a-75b": ("LFE5U-25F", "CABGA256", 6, 25),
        "ecpix5-85f": ("LFE5UM5G-85F", "CABGA554", 8, 100),
        "icebreaker": ("iCE40UP5K", "sg48", None, 12),
        "icesugar": ("iCE40UP5K", "sg48", None, 12),
    }
    assert {board.baud for board in boards.values()} == set(USUAL_BAUDS)


def test_a_file_can_move_the_link_to_header_pins(tmp_path):
    board = load_board(board_file(tmp_path, "base: ULX3S_25F\nrx: GPIO_0:0+\ntx: c11\nbaud: 1e6"))
    assert (board.name, board.rx, board.tx, board.baud) == ("mine", "B11", "C11", 1_000_000)
    assert board.loader.board == "ulx3s" and not is_bundled(board)
    check_pins(board)


def test_a_file_can_stand_alone_or_name_another_platform(tmp_path):
    check_pins(load_board(board_file(tmp_path, OWN)))
    board = load_board(board_file(tmp_path, "platform: ecpix5.ECPIX545Platform\nbaud: 9600"))
    assert (board.chip.name, board.speed) == ("LFE5UM5G-45F", 8)


@pytest.mark.parametrize("text", ["base: ulx3s-25f\nrx: Z99", OWN.replace("rx: 6", "rx: 99")])
def test_a_pin_that_the_chip_lacks_is_named(tmp_path, text):
    with pytest.raises(InputError, match=r"mine does not suit its chip: .*99"):
        check_pins(load_board(board_file(tmp_path, text)))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("base: ulx4", "base must be one of"),
        ("base: icebreaker\nbaud: 3000000", "at most 2,000,000 baud"),
        ("base: icebreaker\nrx: pmod_9:1", "such as pmod_0:1; there is no pmod_9:1"),
        ("base: icebreaker\nrx: 9", "must differ"),
        ("base: icebreaker\nclock_mhz: 1", "PLL takes 10 to"),
        ("base: ulx3s-25f\nrx: 'A1\"; BLOCK'", "rx: String should match"),
        ("base: ulx3s-25f\nloader: {cable: --reset}", "loader.cable"),
        ("base: ulx3s-25f\nbuad: 9600", "buad"),
        ("platform: versa_ecp5.VersaECP5Platform\nbaud: 9600", "give clock_mhz, clock_pin"),
        ("platform: os.system", "has no platform"),
        (
            "platform: icestick.ICEStickPlatform\nbaud: 9600",
            "has no platform .* with one of LFE5U-12F",
        ),
        ("chip: LFE5U-25F\nrx: A1", "must also give package, clock_mhz"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        load_board(board_file(tmp_path, text))


@pytest.mark.parametrize(
    "name",
    [n if n == "bnn_gtsrb_tiny" else pytest.param(n, marks=pytest.mark.slow) for n in zoo.models()],
)
def test_the_catalogue_is_up_to_date(name):
    assert zoo.catalogue()[name] == catalogue.entry(name)
