// The views in the order of the menu. The server enforces roles; this only hides what a key could not use.
// `renderOne` is for an address that goes on after the view's name, such as one person's.

import { events } from "./events.js";
import { galleries } from "./galleries.js";
import { galleryChecks } from "./gallery-checks.js";
import { keys } from "./keys.js";
import { models } from "./models.js";
import { people } from "./people.js";
import { person } from "./person.js";
import { start } from "./start.js";
import { tryPhoto } from "./try.js";
import { webhooks } from "./webhooks.js";

const everyone = () => true;
const enrollers = (page) => page.mayEnrol;
const admins = (page) => page.isAdmin;
const unboundAdmins = (page) => page.managesServer;

export const VIEWS = [
  { name: "start", title: "Get started", allowed: enrollers, render: start },
  { name: "people", title: "People", allowed: enrollers, render: people, renderOne: person },
  { name: "try", title: "Try", allowed: everyone, render: tryPhoto },
  { name: "models", title: "Models", allowed: admins, render: models },
  { name: "events", title: "Events", allowed: admins, render: events },
  { name: "galleries", title: "Galleries", allowed: admins, render: galleries, renderOne: galleryChecks },
  { name: "keys", title: "Keys", allowed: unboundAdmins, render: keys },
  { name: "webhooks", title: "Webhooks", allowed: unboundAdmins, render: webhooks },
];
