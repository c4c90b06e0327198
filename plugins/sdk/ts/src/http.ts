// `fetch`, and requests to the handler, over the host's messages.

import { type Message, send } from "berth:plugin/http@1.4.0";
import { refusing } from "./host.ts";

/** What Berth knows of a request to the handler. */
export interface Caller {
  /** There is nobody if the settings make the handler public. */
  user: { name: string; uid: string | null; groups: string[] } | null;
  /** The caches are stale, which only `handler.serveStale` lets through. */
  stale: boolean;
  /** `/PLUGIN`, for links and redirects. */
  prefix: string;
}

/** The path of its request's URL is what follows `/PLUGIN`. */
export type Handler = (request: Request, caller: Caller) => Response | Promise<Response>;

const WITHOUT_BODY = [204, 205, 304];

async function message(head: object, of: Request | Response): Promise<Message> {
  const headers = [...of.headers];
  return {
    head: JSON.stringify({ ...head, headers }),
    body: new Uint8Array(await of.arrayBuffer()),
  };
}

/** The host sends it and follows its redirects, and nothing else runs meanwhile. */
export async function fetch(
  input: RequestInfo | URL,
  init?: RequestInit & { timeoutMs?: number },
): Promise<Response> {
  init?.signal?.throwIfAborted();
  const request = new Request(input instanceof URL ? input.href : input, init);
  const { method, url } = request;
  const sent = await message({ method, url, timeoutMs: init?.timeoutMs }, request);
  const { head, body } = refusing(() => send(sent));
  const { status, headers } = JSON.parse(head);
  const response = new Response(WITHOUT_BODY.includes(status) ? null : body, { status, headers });
  return Object.defineProperty(response, "url", { value: url });
}

export async function serve(handler: Handler, { head, body }: Message): Promise<Message> {
  const { method, path, query, headers, user, stale, prefix } = JSON.parse(head);
  const url = `http://berth${path}${query === null ? "" : `?${query}`}`;
  const content = body.length === 0 || method === "GET" || method === "HEAD" ? undefined : body;
  const response = await handler(new Request(url, { method, headers, body: content }), {
    user,
    stale,
    prefix,
  });
  return message({ status: response.status }, response);
}
