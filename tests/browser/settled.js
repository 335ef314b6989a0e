// Follows the messages between a page and its Streamlit server, so that a test can wait for the
// answer to what it did. `actions.py` calls this with the numbers of the protocol's fields.
(protocol) => {
  // A request for a fragment that no longer exists gets no answer. A request counts as dropped once
  // an idle server has answered this many heartbeats without starting a run.
  const HEARTBEATS_FOR_A_DROP = 30;
  // An answer can make the page ask again, as when the editor lets a click through.
  const HEARTBEATS_AFTER_AN_ANSWER = 2;

  const received = new EventTarget();
  let socket = null;
  let isRunning = false;
  // The visitor's last request is "sent", "started" or "answered". A timer's ticks do not count.
  let request = "answered";

  // Returns a protobuf message's top-level fields by number. Each is an integer or bytes.
  function fieldsOf(bytes) {
    const fields = new Map();
    let at = 0;
    const readInteger = () => {
      let value = 0;
      for (let scale = 1; ; scale *= 128) {
        const byte = bytes[at++];
        value += (byte & 127) * scale;
        if (!(byte & 128)) return value;
      }
    };
    while (at < bytes.length) {
      const tag = readInteger();
      const value = readInteger();
      const isLength = (tag & 7) === 2;
      fields.set(tag >> 3, isLength ? bytes.subarray(at, at + value) : value);
      if (isLength) at += value;
    }
    return fields;
  }

  function onSend(bytes) {
    const rerun = fieldsOf(bytes).get(protocol.rerunScript);
    if (rerun && !fieldsOf(rerun).get(protocol.isAutoRerun)) request = "sent";
  }

  function onMessage({ data }) {
    const fields = fieldsOf(new Uint8Array(data));
    const ending = fields.get(protocol.scriptFinished);
    if (fields.has(protocol.newSession)) {
      isRunning = true;
      if (request === "sent") request = "started";
      // A new run empties the server's queue, which may hold the answer to a heartbeat.
      received.dispatchEvent(new Event("alive"));
    } else if (ending !== undefined && ending !== protocol.finishedEarly) {
      isRunning = false;
      if (request === "started") request = "answered";
      received.dispatchEvent(new Event("finished"));
    } else if (fields.has(protocol.heartbeatAck)) {
      received.dispatchEvent(new Event("alive"));
    }
  }

  function onClose() {
    isRunning = false;
    request = "answered";
    received.dispatchEvent(new Event("alive"));
  }

  window.WebSocket = new Proxy(WebSocket, {
    construct(Native, parameters) {
      const opened = new Native(...parameters);
      opened.addEventListener("message", onMessage);
      opened.addEventListener("close", onClose);
      opened.send = (bytes) => {
        onSend(bytes);
        Native.prototype.send.call(opened, bytes);
      };
      socket = opened;
      return opened;
    },
  });

  const next = (type) => new Promise((done) => received.addEventListener(type, done, { once: true }));
  // Streamlit sends a widget's change from a timeout of 0, and this one comes after it.
  const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const isIdle = () =>
    socket?.readyState === WebSocket.OPEN &&
    !isRunning &&
    document.querySelector('[data-test-script-state="notRunning"]') &&
    !document.querySelector('.splash, [data-testid="stSkeleton"]');

  window.nextRunEnd = () => next("finished");

  window.settled = async () => {
    let heartbeats = 0;
    for (;;) {
      await painted();
      const state = request;
      if (!isIdle()) {
        if (state !== "answered") heartbeats = 0;
        continue;
      }
      if (state === "sent" && heartbeats >= HEARTBEATS_FOR_A_DROP) request = "answered";
      if (state === "answered" && heartbeats >= HEARTBEATS_AFTER_AN_ANSWER) return true;
      // The server takes messages in order, so its answer shows that it has read all before this one.
      socket.send(Uint8Array.from(protocol.heartbeat));
      await next("alive");
      heartbeats = request === state ? heartbeats + 1 : 0;
    }
  };
}
