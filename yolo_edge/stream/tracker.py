"""ByteTrack (Zhang et al., 2022): match the sure detections first, then the faint ones."""

import math
from dataclasses import replace
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from yolo_edge.detections import Detections
from yolo_edge.errors import YoloEdgeError
from yolo_edge.stream import motion
from yolo_edge.stream.source import USUAL_RATE

UNTRACKED = -1

_MOST_TRACKS = 2000
_RECENT, _LOST, _NEW = range(3)
# For each kind of track, with a faint detection and a sure one: the least overlap, and the weight.
_RULES = np.array([[(0.5, 1e-4), (0.2, 1)], [(1, 0), (0.2, 1)], [(1, 0), (0.3, 1e-8)]])
_OTHER_CLASS = 0.6  # scales the overlap: a car may be called a truck for a frame, but rarely

Indices = NDArray[np.int64]


class Tracker:
    """Gives the objects of one camera lasting ids.

    A detection above `conf` can start a track, which gets its id when it is seen again in the next
    frame. A track that has not been seen for `patience` seconds ends.
    """

    FAINT = 0.1  # the `conf` to detect with: detections down to this can keep a track alive

    def __init__(self, conf: float = 0.25, patience: float = 1.0) -> None:
        from scipy.optimize import linear_sum_assignment  # slow to import

        if not (0 <= conf <= 1 and 0 <= patience < math.inf):
            raise YoloEdgeError(f"conf={conf}, patience={patience}: expected 0 to 1, and seconds.")
        self.conf, self.patience, self._solve = conf, patience, linear_sum_assignment
        self._next_id, self._now = 1, -math.inf
        self._states = np.empty((5, 4, 0))
        self._ids, self._class_ids = np.empty((2, 0), np.int64)
        self._seen = np.empty(0)

    def update(self, found: Detections, timestamp: float | None = None) -> Detections:
        """The detections above `conf` and the fainter ones that are tracked, with `track_ids`.

        Those that have no id yet get -1. `timestamp` is in seconds; without one, 1/30 s has passed.
        """
        began, before = perf_counter(), self._now
        first = self._advance(timestamp)
        corners = found.boxes.T.astype(np.float64)
        measured = np.concatenate([(corners[:2] + corners[2:]) / 2, corners[2:] - corners[:2]])
        sure = found.scores > self.conf
        tracks, detections = self._match(corners, found, sure, self._seen == before)

        states = self._states[..., tracks]
        motion.correct(states, measured[:, detections])
        self._states[..., tracks], self._seen[tracks] = states, self._now
        self._class_ids[tracks] = found.class_ids[detections]
        if len(confirmed := tracks[self._ids[tracks] == UNTRACKED]):
            self._name(confirmed)
        track_ids = np.full(len(found), UNTRACKED, np.int64)
        track_ids[detections] = self._ids[tracks]

        if len(tracks) < len(self._ids):
            # Their sizes stop changing, or a hidden box would shrink to nothing.
            self._states[motion.SPEED, 2:] *= self._seen == self._now
            self._keep((self._ids != UNTRACKED) & (self._seen >= self._now - self.patience))
        if len(tracks) < len(found) and len(new := (sure & (track_ids == UNTRACKED)).nonzero()[0]):
            self._start(measured[:, new], found.class_ids[new])
            if first:  # with no earlier frame to have been seen in
                track_ids[new] = self._name(np.arange(len(self._ids) - len(new), len(self._ids)))
        if len(self._ids) > _MOST_TRACKS:
            self._keep(np.argsort(np.argsort(-self._seen, kind="stable")) < _MOST_TRACKS)

        tracked = replace(found, track_ids=track_ids, timing=dict(found.timing))
        if len(tracks) < len(found) and not (shown := sure | (track_ids != UNTRACKED)).all():
            tracked = tracked[shown]
        tracked.timing["tracking"] = (perf_counter() - began) * 1e3
        return tracked

    def _advance(self, timestamp: float | None) -> bool:
        """Return whether this frame starts afresh."""
        if timestamp is None:
            timestamp = self._now + 1 / USUAL_RATE if self._now > -math.inf else 0
        if not math.isfinite(timestamp):
            raise YoloEdgeError(f"timestamp={timestamp}: expected seconds.")
        seconds, self._now = timestamp - self._now, timestamp
        # Time runs backwards when a recording loops. After a long gap, no box is where it was.
        if afresh := not 0 <= seconds <= 2 * max(self.patience, 1):
            self._keep(np.zeros(len(self._ids), bool))
        else:
            motion.predict(self._states, seconds)
        return afresh

    def _match(
        self,
        corners: motion.Floats,
        found: Detections,
        sure: NDArray[np.bool_],
        recent: NDArray[np.bool_],
    ) -> tuple[Indices, Indices]:
        values = self._states[motion.VALUE, :, :, None]
        centres, halves = values[:2], values[2:] / 2
        extent = np.minimum(centres + halves, corners[2:, None])
        extent -= np.maximum(centres - halves, corners[:2, None])
        np.maximum(extent, 0, out=extent)
        shared = extent[0] * extent[1]
        areas = (corners[2] - corners[0]) * (corners[3] - corners[1]) + 1e-9
        overlaps = shared / (np.abs(values[2] * values[3]) + areas - shared)
        overlaps[self._class_ids[:, None] != found.class_ids] *= _OTHER_CLASS

        # ByteTrack's three rounds in one assignment, by weights that put each far above the next.
        kinds = np.where(self._ids == UNTRACKED, _NEW, np.where(recent, _RECENT, _LOST))
        rules = _RULES[kinds][:, sure.view(np.uint8)]
        overlaps -= rules[..., 0]
        gains = np.maximum(overlaps, 0, out=overlaps) * rules[..., 1]
        tracks, detections = self._solve(gains, True)
        matched = gains[tracks, detections] > 0
        return tracks[matched], detections[matched]

    def _name(self, tracks: Indices) -> Indices:
        self._ids[tracks] = ids = np.arange(self._next_id, self._next_id + len(tracks))
        self._next_id += len(tracks)
        return ids

    def _start(self, measured: motion.Floats, class_ids: Indices) -> None:
        self._states = np.concatenate([self._states, motion.started(measured)], 2)
        self._ids = np.concatenate([self._ids, np.full(len(class_ids), UNTRACKED)])
        self._class_ids = np.concatenate([self._class_ids, class_ids])
        self._seen = np.concatenate([self._seen, np.full(len(class_ids), self._now)])

    def _keep(self, kept: NDArray[np.bool_]) -> None:
        if not kept.all():
            self._states, self._ids = self._states[..., kept], self._ids[kept]
            self._class_ids, self._seen = self._class_ids[kept], self._seen[kept]
