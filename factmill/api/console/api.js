// The HTTP API, with this tab's token and scope.

/** `scopes` is null for a token that opens all. `command` is how the command line names the server's store. */
export const session = { scope: null, scopes: null, rights: [], command: null, onUnauthorized() {} };

class Problem extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const get = (path, query, signal) => json(request("GET", path, { query, signal }));
export const post = (path, body, signal) => json(request("POST", path, { body, signal }));
/** Store the JSON of a file as artifacts, and wait until they can be found. */
export const upload = (file) => json(request("POST", "artifacts", { query: { wait: true }, file }));
export const remove = (path) => request("DELETE", path, {});

const json = async (response) => (await response).json();

async function request(method, path, { query, body, file, signal }) {
  const token = sessionStorage.getItem("token");
  const scope = session.scope ?? undefined;
  const given = Object.entries(body ? {} : { ...query, scope }).filter(([, value]) => value != null);
  const headers = {};
  if (token) headers.Authorization = `Bearer ${token}`;
  if (body || file) headers["Content-Type"] = "application/json";
  let response;
  try {
    response = await fetch(`v1/${path}?${new URLSearchParams(given)}`, {
      method,
      signal,
      body: file ?? (body && JSON.stringify({ ...body, scope })),
      headers,
    });
  } catch (error) {
    throw signal?.aborted ? error : new Problem(0, "The server cannot be reached.");
  }
  if (response.ok) return response;
  const { detail = `The server answered ${response.status}.` } = await response.json().catch(() => ({}));
  if (response.status === 401) session.onUnauthorized(token ? detail : "");
  throw new Problem(response.status, detail);
}

/** Server-sent events, until the server ends them. EventSource cannot send a token. */
export async function listen(path, signal, onEvent) {
  const reader = (await request("GET", path, { signal })).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unread = "", chunk; !(chunk = await reader.read()).done; ) {
    const frames = (unread + chunk.value).split(/\r?\n\r?\n/);
    unread = frames.pop();
    for (const frame of frames) {
      const field = (name) => frame.split(/\r?\n/).filter((line) => line.startsWith(name)).map((line) => line.slice(name.length).trim());
      if (field("data:").length) onEvent(field("event:")[0], JSON.parse(field("data:").join("\n")));
    }
  }
}

export const pause = (seconds) => new Promise((resume) => setTimeout(resume, seconds * 1000));
