"""From a camera to decisions. A frame passes `rtsp` or `http`, `reader`, `watch`, `tracking` and `approaches`."""
