/** A refusal by Berth or by an API server. */
export class ApiError extends Error {
  override readonly name = "ApiError";
  /** An HTTP status code. */
  readonly code: number;
  /** One word, such as `Conflict` or `NotOwned`. */
  readonly reason: string;

  constructor(code: number, reason: string, message: string) {
    super(message);
    this.code = code;
    this.reason = reason;
  }
}

/**
 * An error that retrying cannot mend, such as a bad spec. The key is called again only when its
 * object, or something that it read, changes.
 */
export class TerminalError extends Error {
  override readonly name = "TerminalError";
}
