// The part of wit/plugin.wit that the SDK imports. An error is thrown, with its record as `payload`.

declare module "berth:plugin/cache@1.4.0" {
  export function get(query: string): string | undefined;
  export function list(query: string): { items: string[]; next?: string };
  export function byIndex(query: string): { items: string[]; next?: string };
  export function members(): string;
}

declare module "berth:plugin/api@1.4.0" {
  export function apply(target: string, object: string): string;
  export function patch(target: string, patch: string): string;
  export function create(target: string, object: string): string;
  export function update(target: string, object: string): string;
  function remove(target: string): void;
  export function deleteCollection(target: string): void;
  export function get(target: string): string | undefined;
  export function list(target: string): { items: string[]; next?: string };
  export function keep(target: string): void;
  export function setStatus(update: string): void;
  export function errorDetails(): string;

  export { remove as delete };
}

declare module "berth:plugin/runtime@1.4.0" {
  export function log(level: string, message: string, fields: string): void;
  export function event(event: string): void;
  export function metric(sample: string): void;
  export function config(): string;
  export function readiness(object: string): string;
  export function declare(declaration: string): string;
}

declare module "berth:plugin/http@1.4.0" {
  export interface Message {
    head: string;
    body: Uint8Array<ArrayBuffer>;
  }
  export function send(request: Message): Message;
}
