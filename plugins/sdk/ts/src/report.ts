// What a plugin tells people: events, metrics and readiness.

import * as host from "berth:plugin/runtime@1.4.0";
import { call, valid } from "./host.ts";
import { log } from "./log.ts";

/** Any object that has these. */
interface Regarding {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace?: string; uid?: string };
}

/** As `Context.event`, on another object than the one that is reconciled. */
export function event(regarding: Regarding, reason: string, message: string): void {
  record("Normal", reason, message, regarding);
}

/** As {@link event}, for something that needs attention. */
export function warning(regarding: Regarding, reason: string, message: string): void {
  record("Warning", reason, message, regarding);
}

export function record(type: string, reason: string, message: string, on?: Regarding): void {
  const { namespace, name, uid } = on?.metadata ?? {};
  const regarding = on && { apiVersion: on.apiVersion, kind: on.kind, namespace, name, uid };
  try {
    call(host.event, { type, reason, message: valid(message), regarding });
  } catch (error) {
    log.warn(`cannot record the event ${reason}`, { error });
  }
}

type Sample = (value: number, labels?: Record<string, string>) => void;

function sampler(type: string, name: string, help?: string): Sample {
  return (value, labels) => {
    try {
      call(host.metric, { name, type, help, value, labels });
    } catch (error) {
      log.warn(`cannot record the metric ${name}`, { error });
    }
  };
}

/** A sum, which Berth serves on `/metrics`. A refusal is only logged. */
export function counter(name: string, help?: string): { add: Sample } {
  return { add: sampler("counter", name, help) };
}

/** A level. One with labels goes when the objects whose calls have set it have gone. */
export function gauge(name: string, help?: string): { set: Sample } {
  return { set: sampler("gauge", name, help) };
}

/** A distribution. */
export function histogram(name: string, help?: string): { observe: Sample } {
  return { observe: sampler("histogram", name, help) };
}

/** How far an object has come. */
export interface Readiness {
  status: "Current" | "InProgress" | "Failed" | "Terminating";
  message: string;
}

/** Judges whether an object is ready, as `berth wait` does. */
export function readiness(whole: object): Readiness {
  return JSON.parse(call(host.readiness, whole));
}
