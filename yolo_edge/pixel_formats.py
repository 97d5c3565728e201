"""How cameras lay pixels out, and OpenCV's conversion of each layout to BGR."""

from typing import NamedTuple

import cv2


class PixelFormat(NamedTuple):
    code: int  # YoloEdgeFormat, in plugins/yolo_edge.h
    channels: int  # samples per pixel, in a row of the first plane
    to_bgr: int | None
    block: tuple[int, int] = (1, 1)  # the rows and columns that share their colour
    deep: bool = False  # a sample is 16 bits
    mixes: bool = True  # a pixel's colour needs its neighbours, so it is converted before resizing

    @property
    def has_chroma_plane(self) -> bool:
        return self.block == (2, 2)

    def rows(self, height: int) -> int:
        return height * 3 // 2 if self.has_chroma_plane else height

    def row_bytes(self, width: int) -> int:
        return width * self.channels * (1 + self.deep)


# OpenCV names a Bayer pattern by the second row's second and third pixels.
_BAYER = {
    "rggb": cv2.COLOR_BayerBG2BGR,
    "grbg": cv2.COLOR_BayerGB2BGR,
    "gbrg": cv2.COLOR_BayerGR2BGR,
    "bggr": cv2.COLOR_BayerRG2BGR,
}
FORMATS = {
    "bgr": PixelFormat(0, 3, None, mixes=False),
    "rgb": PixelFormat(1, 3, cv2.COLOR_RGB2BGR, mixes=False),
    "bgra": PixelFormat(2, 4, cv2.COLOR_BGRA2BGR, mixes=False),
    "rgba": PixelFormat(3, 4, cv2.COLOR_RGBA2BGR, mixes=False),
    "mono8": PixelFormat(4, 1, cv2.COLOR_GRAY2BGR, mixes=False),
    "mono16": PixelFormat(4, 1, cv2.COLOR_GRAY2BGR, deep=True, mixes=False),
    "nv12": PixelFormat(5, 1, cv2.COLOR_YUV2BGR_NV12, (2, 2)),
    "nv21": PixelFormat(6, 1, cv2.COLOR_YUV2BGR_NV21, (2, 2)),
    "yuyv": PixelFormat(7, 2, cv2.COLOR_YUV2BGR_YUYV, (1, 2)),
    "uyvy": PixelFormat(8, 2, cv2.COLOR_YUV2BGR_UYVY, (1, 2)),
    **{
        f"bayer_{pattern}{depth}": PixelFormat(9 + index, 1, conversion, deep=depth == 16)
        for index, (pattern, conversion) in enumerate(_BAYER.items())
        for depth in (8, 16)
    },
}
# ROS's names for the same layouts, and a Bayer pattern without its depth.
ALIASES = {
    **{f"{name}8": name for name in ("bgr", "rgb", "bgra", "rgba")},
    **{f"bayer_{pattern}": f"bayer_{pattern}8" for pattern in _BAYER},
    "yuv422": "uyvy",
    "yuv422_yuy2": "yuyv",
}
