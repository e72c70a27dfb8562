"""The host driver: classifies frames on a board, and recovers from a bad line."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

import numpy as np

from sw import protocol, zoo
from sw.errors import InputError, ToolError, VerificationError
from sw.line import Line, LineFault, Port, wait_for_silence
from sw.model import Model
from sw.serial_port import USUAL_BAUDS, SerialPort

SLOWEST_OPERATIONS_PER_SECOND = 50e6
_STALE_BYTES = 1 << 16


@dataclass(frozen=True)
class Patience:
    """After `quiet` seconds a board has given up on a broken frame, and no frame takes it more
    than `frame` seconds. The driver gives up after `attempts` in a row that bring no answer."""

    quiet: float
    frame: float
    attempts: int = 5

    @classmethod
    def usual(cls, model: Model) -> Patience:
        seconds = model.graph.operations_per_frame / SLOWEST_OPERATIONS_PER_SECOND
        return cls(2 * protocol.TIMEOUT_SECONDS, seconds)


@dataclass(frozen=True)
class SelfTest:
    """The board took `cycles` of its core, and `seconds` by its own oscillator, for `frames`
    copies of `frame`, which repeats its first `kept_pixels`. One more copy gave `output`."""

    frame: np.ndarray
    output: np.ndarray
    kept_pixels: int
    frames: int
    cycles: int
    seconds: float


def load_weights(port: Port, weights: bytes, quiet: float = 2 * protocol.TIMEOUT_SECONDS) -> None:
    """Sends a build's weights.bin to a board that is waiting for it."""
    for _ in range(Patience.attempts):
        try:
            if not (line := Line(port, quiet, _STALE_BYTES)).identity.loaded:
                line.load(weights, quiet)
            return
        except LineFault as error:
            fault = error
        with suppress(LineFault):
            wait_for_silence(port, quiet, _STALE_BYTES)
    raise ToolError(f"the board does not take these weights: {fault}. Is it this build's?")


class Driver:
    """Talks to a board that holds `model`, and refuses any other. `faults` counts its restarts."""

    def __init__(self, model: Model, port: Port, patience: Patience | None = None):
        self._model, self._port, self._tag = model, port, protocol.model_tag(model)
        self._patience, self.faults = patience or Patience.usual(model), 0
        self._line: Line | None = None
        self._fresh = True

    @classmethod
    @contextmanager
    def open(cls, model: Model, port: str, bauds: Sequence[int] = USUAL_BAUDS) -> Iterator[Driver]:
        patience = Patience.usual(model)
        with closing(SerialPort(port)) as serial:
            driver = cls(model, serial, patience)
            driver._accept(serial.find_board(bauds, patience.quiet + patience.frame))
            yield driver

    def classify(self, frames: np.ndarray) -> np.ndarray:
        """NCHW output integers for NCHW input integers, such as `Model.encode` gives."""
        frames, outputs = self._checked(frames), list[np.ndarray]()

        def converse(line: Line) -> None:
            for message in self._send(line, frames[len(outputs) :]):
                outputs.append(self._scores(message))

        self._persist(converse, lambda: len(outputs))
        return np.array(outputs, np.int64).reshape(-1, *self._model.graph.output.shape)

    def self_test(self, frame: np.ndarray) -> SelfTest:
        """Has the board repeat a CHW frame at the core's full rate.

        A board that cannot keep the whole frame gets one made of its first pixels, repeated.
        """
        (frame,), tests = self._checked(np.asarray(frame)[None]), list[SelfTest]()

        def converse(line: Line) -> None:
            board, rows = line.identity, frame.reshape(len(frame), -1)
            kept = np.tile(rows[:, : board.kept_pixels], rows.shape[1] // board.kept_pixels)
            (once,) = self._send(line, kept.reshape(1, *frame.shape))
            size = protocol.result_bytes(self._model.graph.output, timed=True)
            seconds = self._seconds(2 * board.timed_frames + 1)
            (message,) = line.ask([bytes([protocol.TEST])], protocol.TIMED, size, seconds)
            if not np.array_equal(output := self._scores(message), self._scores(once)):
                raise VerificationError("the board gives other scores at full rate than at rest")
            cycles, ticks = protocol.parse_counts(message)
            timing = board.kept_pixels, board.timed_frames, cycles, ticks / board.clock_hz
            tests.append(SelfTest(kept.reshape(frame.shape), output, *timing))

        self._persist(converse, lambda: 0)
        return tests[0]

    def _seconds(self, frames: int) -> float:
        return self._patience.quiet + frames * self._patience.frame

    def _send(self, line: Line, frames: np.ndarray) -> Iterator[bytes]:
        graph = self._model.graph
        requests = (line.frame(protocol.pack_frame(graph.input, frame)) for frame in frames)
        size = protocol.result_bytes(graph.output)
        return line.ask(requests, protocol.RESULT, size, self._seconds(1))

    def _persist(self, converse: Callable[[Line], None], progress: Callable[[], int]) -> None:
        failures, done = 0, 0
        while True:
            # Whatever interrupts a conversation, its line is not used again.
            line, self._line = self._line, None
            try:
                converse(line := line or self._connect())
            except LineFault as fault:
                self.faults += 1
                failures, done = 1 + failures * (progress() == done), progress()
                if failures >= self._patience.attempts:
                    raise ToolError(
                        f"the board failed {failures} times in a row: {fault}."
                        " Check the cable, or build with a lower baud rate"
                    ) from None
            else:
                self._line = line
                return

    def _connect(self) -> Line:
        # An earlier conversation can leave a window of hellos or a core full of frames behind.
        stale = _STALE_BYTES + 16 * protocol.result_bytes(self._model.graph.output)
        fresh, self._fresh = self._fresh, False
        if not fresh:
            wait_for_silence(self._port, self._patience.quiet, stale)
        line = Line(self._port, self._seconds(1), stale)
        self._accept(line.identity)
        if not line.identity.loaded:
            raise ToolError(
                "the board has no weights: store them with `lutloom flash DIR --to flash`, or send"
                " them to an SDRAM with `lutloom flash DIR --on PORT`"
            )
        return line

    def _accept(self, board: protocol.Identity) -> None:
        if board.tag != self._tag:
            raise ToolError(
                f"the board holds another model, {zoo.describe_tag(board.tag)}, not"
                f" {zoo.describe_tag(self._tag)}: load this model's bitstream with `lutloom flash`"
            )

    def _checked(self, frames: np.ndarray) -> np.ndarray:
        frames, tensor = np.asarray(frames), self._model.graph.input
        if frames.shape[1:] != tensor.shape or frames.dtype.kind not in "iu":
            raise InputError(
                f"the model takes integers of the shape (frames, *{tensor.shape}),"
                f" not {frames.dtype} of {frames.shape}"
            )
        inside = not frames.size or tensor.low <= frames.min() <= frames.max() <= tensor.high
        frames = frames.astype(np.int32, copy=False)
        if not inside or ((frames - tensor.low) % tensor.step).any():
            raise InputError(
                f"the model takes values from {tensor.low} to {tensor.high}, {tensor.step} apart"
            )
        return frames

    def _scores(self, message: bytes) -> np.ndarray:
        scores, labels = protocol.parse_result(self._model.graph.output, message)
        if not np.array_equal(labels, scores.argmax(0)):
            raise VerificationError("the board's label is not that of its best score")
        return scores
