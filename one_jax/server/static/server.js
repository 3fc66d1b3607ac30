// How the index stands. It is asked again and again, so the page follows changes from anywhere.

import { api, connection } from "./api.js";
import { redraw } from "./dom.js";

/** @import {State} from "./types.js" */

const USUAL_MILLISECONDS = 1500;
const BUSY_MILLISECONDS = 500;

/** @type {{state?: State, error?: Error}} */
export const server = {};
let [asked, answered, timer] = [0, 0, 0];

/** These change when a reply about the photos, or about their labels, may be out of date. */
export const photosVersion = () => [server.state?.layout, server.state?.offline, connection.epoch].join();
export const labelsVersion = () => `${photosVersion()} ${server.state?.history}`;

export async function poll() {
  const [turn, before] = [++asked, JSON.stringify([server.state, server.error?.message, connection.epoch])];
  const outcome = await api("GET", "state").then(
    (state) => ({ state, error: undefined }),
    (error) => ({ error }),
  );
  if (turn < answered) return;
  answered = turn;
  if (connection.isDown && !outcome.error) Object.assign(connection, { isDown: false, epoch: connection.epoch + 1 });
  Object.assign(server, outcome);
  if (before !== JSON.stringify([server.state, server.error?.message, connection.epoch])) redraw();
  clearTimeout(timer);
  const pause = server.state?.update.running ? BUSY_MILLISECONDS : USUAL_MILLISECONDS;
  timer = setTimeout(() => document.hidden || poll(), pause);
}

/** The server prints paths as they open from its own folder. @param {string} path */
export const absolute = (path) => (/^([a-z]:)?[\\/]/i.test(path) ? path : server.state?.working_folder + path);

document.addEventListener("visibilitychange", () => document.hidden || poll());
