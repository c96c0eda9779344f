// One WebSocket for the whole page. A hidden tab closes it, and catches up when it is shown again.
import { csrfToken, resume } from "./api.js";
import { parse } from "./json.js";
import { store } from "./store.js";
import { useEffect, useRef } from "./view.js";

const LONGEST_RETRY_MS = 15_000;
const POLICY_VIOLATION = 1008;
const listeners = new Set();

export const isLive = store(false);

/** Follows events until the returned function is called. Each reconnection is announced as a `gap`. */
export function follow() {
  let socket, retry;
  let failures = 0;
  let hasConnected = false;

  function connect() {
    const query = new URLSearchParams({ csrf: csrfToken() });
    socket = new WebSocket(`${location.origin.replace("http", "ws")}/api/v1/events?${query}`);
    socket.onmessage = ({ data }) => {
      const event = parse(data);
      if (event.kind === "ready") {
        if (hasConnected) event.kind = "gap";
        hasConnected = true;
        failures = 0;
        isLive.set(true);
      }
      listeners.forEach((listener) => listener(event));
    };
    socket.onclose = ({ code }) => {
      isLive.set(false);
      // A browser does not say why a handshake was refused, and the session may be what ended.
      if (code === POLICY_VIOLATION || failures) resume();
      retry = setTimeout(connect, Math.min(1000 * 2 ** failures++, LONGEST_RETRY_MS));
    };
  }

  function disconnect() {
    clearTimeout(retry);
    socket.onclose = null;
    socket.close();
  }

  function onVisibility() {
    disconnect();
    if (!document.hidden) connect();
  }

  connect();
  document.addEventListener("visibilitychange", onVisibility);
  return () => {
    document.removeEventListener("visibilitychange", onVisibility);
    disconnect();
  };
}

export function useEvents(handle) {
  const latest = useRef();
  latest.current = handle;
  useEffect(() => {
    const listener = (event) => latest.current(event);
    listeners.add(listener);
    return () => listeners.delete(listener);
  }, []);
}

/** Runs `action` soon after an event that `matters`, or a gap, and at most once in `pause` ms. */
export function useAfterEvents(matters, pause, action) {
  const state = useRef({ last: -Infinity }).current;
  state.action = action;
  useEvents((event) => {
    if (state.timer || !(event.kind === "gap" || matters(event))) return;
    const run = () => {
      Object.assign(state, { timer: null, last: performance.now() });
      state.action();
    };
    state.timer = setTimeout(run, Math.max(200, state.last + pause - performance.now()));
  });
  useEffect(() => () => clearTimeout(state.timer), []);
}

export const kinds = (...prefixes) => ({ kind }) => prefixes.some((prefix) => kind.startsWith(prefix));
