// Where photos come from: dropped, chosen, or taken with the webcam.

import { fill, h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { latestOnly } from "../lib/tasks.js";
import { toast } from "../lib/toasts.js";
import { actions, button } from "../lib/widgets.js";
import { openCamera } from "./camera.js";

export function photoSource({ multiple, signal, onPhotos }) {
  const nextCameraSignal = latestOnly(signal);
  const input = h("input", { type: "file", accept: "image/*,.heic,.pgm", multiple, hidden: true, onchange });
  const webcamButton = button("Use webcam", startCamera);
  const prompt = [
    icon("upload"),
    h("p", multiple ? "Drop photos here" : "Drop a photo here"),
    actions(
      button(multiple ? "Choose photos" : "Choose a photo", () => input.click()),
      webcamButton,
    ),
    input,
  ];
  const ondragleave = () => zone.classList.remove("over");
  const zone = h("div.dropzone", { ondragover: () => zone.classList.add("over"), ondragleave, ondrop }, prompt);

  function onchange() {
    const files = [...input.files];
    input.value = ""; // or choosing the same file again would go unnoticed
    if (files.length) onPhotos(files);
  }

  function ondrop(event) {
    ondragleave();
    const { items, files } = event.dataTransfer;
    const hasFolder = [...items].some((item) => item.webkitGetAsEntry()?.isDirectory);
    if (hasFolder) toast("A folder cannot be dropped. Open it, and drop the photos themselves.", "bad");
    else if (files.length) onPhotos([...files]);
  }

  async function startCamera() {
    const camera = await openCamera(nextCameraSignal());
    const shutter = button("Take photo", async () => onPhotos([await camera.takePhoto()]), "primary");
    fill(zone, camera.video, actions(shutter, button("Stop webcam", stopCamera)));
    shutter.focus();
  }

  function stopCamera() {
    nextCameraSignal();
    fill(zone, prompt);
    webcamButton.focus();
  }

  return zone;
}
