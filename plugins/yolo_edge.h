/* The C entry points. They only enqueue work on the stream, so a CUDA graph can capture them,
 * and they return a cudaError_t. No TensorRT header is needed. */
#ifndef YOLO_EDGE_H
#define YOLO_EDGE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define YOLO_EDGE_API __attribute__((visibility("default")))

enum { YOLO_EDGE_MAX_LEVELS = 20, YOLO_EDGE_ROW_FLOATS = 6 };
enum { YOLO_EDGE_OPAQUE, YOLO_EDGE_KEYPOINTS, YOLO_EDGE_ANGLE };

/* YUV is BT.601 in video range. NV12's and NV21's chroma rows follow the luma, at the same pitch. */
typedef enum {
    YOLO_EDGE_BGR, YOLO_EDGE_RGB, YOLO_EDGE_BGRA, YOLO_EDGE_RGBA, YOLO_EDGE_MONO,
    YOLO_EDGE_NV12, YOLO_EDGE_NV21, YOLO_EDGE_YUYV, YOLO_EDGE_UYVY,
    YOLO_EDGE_RGGB, YOLO_EDGE_GRBG, YOLO_EDGE_GBRG, YOLO_EDGE_BGGR
} YoloEdgeFormat;

/* One frame, and where it goes in the network input. */
typedef struct {
    const uint8_t* pixels; /* device memory */
    int32_t pitch;         /* bytes per row */
    int32_t format;        /* a YoloEdgeFormat */
    int32_t width, height;
    int32_t left, top, scaled_width, scaled_height; /* all 0 for an unused slot of the batch */
    int32_t padding;                                /* the grey around it */
    int32_t bits; /* for mono and Bayer in 16-bit samples, how many are filled; else 0 */
    int32_t seen_left, seen_top, seen_width, seen_height; /* the part to use; all 0 for the whole */
    int32_t smooth; /* shrink by averaging areas, and not bilinearly */
} YoloEdgeFrame;

/* Writes planar BGR in 0..255, [batch, 3, height, width]. `frames` is in device memory. */
YOLO_EDGE_API int yolo_edge_letterbox(const YoloEdgeFrame* frames, int32_t batch, int32_t height,
                                      int32_t width, int32_t is_half, void* images, void* stream);

typedef struct {
    const void* scores; /* [batch, classes, rows, columns] */
    const void* boxes;  /* [batch, 4 * bins + extras, rows, columns] */
    int32_t rows, columns, stride;
} YoloEdgeLevel;

/* What the maps' channels mean. yolo_edge/head.py describes them. */
typedef struct {
    int32_t classes, bins, extras;
    int32_t extras_are; /* YOLO_EDGE_OPAQUE, _KEYPOINTS or _ANGLE */
    int32_t logits;     /* else the scores are probabilities */
    int32_t nms;        /* else nothing is suppressed, and a box comes once per passing class */
} YoloEdgeMeaning;

typedef struct {
    YoloEdgeLevel levels[YOLO_EDGE_MAX_LEVELS];
    YoloEdgeMeaning meaning;
    int32_t level_count, batch;
    int32_t is_half;       /* else float */
    int32_t channels_last; /* TensorRT's HWC8: channels innermost, padded to a multiple of 8 */
} YoloEdgeHeads;

/* Floats throughout, so that an engine can take them as one tensor. */
typedef struct {
    float conf, iou, max_det, agnostic;
} YoloEdgeThresholds;

/* `cells` is the sum of rows * columns over the levels. */
YOLO_EDGE_API size_t yolo_edge_nms_workspace_bytes(const YoloEdgeMeaning* meaning, int32_t batch,
                                                   int32_t cells);

/* Raw heads to final boxes. `heads` is in host memory, everything else on the device.
 *   class_mask  [classes]: 0 drops the cells whose best class it is
 *   counts      [batch]
 *   detections  [batch, cells, 6 + extras]: x1, y1, x2, y2 in network pixels, score, class, then
 *               the extras; best first. Rows from the count on are not written. */
YOLO_EDGE_API int yolo_edge_batched_nms(const YoloEdgeHeads* heads,
                                        const YoloEdgeThresholds* thresholds,
                                        const int32_t* class_mask, int32_t* counts,
                                        float* detections, void* workspace, void* stream);

#ifdef __cplusplus
}
#endif
#endif
