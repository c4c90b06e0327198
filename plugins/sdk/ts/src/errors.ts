/** One of the things that an API server found wrong with a request. Any field may be empty. */
export interface StatusCause {
  /** One word, such as `FieldValueInvalid`. */
  readonly reason: string;
  readonly message: string;
  /** A path, such as `spec.ports[0].name`. */
  readonly field: string;
}

/** A refusal by Berth or by an API server. */
export class ApiError extends Error {
  override readonly name = "ApiError";
  /** An HTTP status code. */
  readonly code: number;
  /** One word, such as `Conflict` or `NotOwned`. */
  readonly reason: string;
  /** What an API server found wrong, such as each invalid field. Most errors have none. */
  readonly causes: readonly StatusCause[];

  constructor(code: number, reason: string, message: string, causes: readonly StatusCause[] = []) {
    super(message);
    this.code = code;
    this.reason = reason;
    this.causes = causes;
  }
}

/**
 * An error that retrying cannot mend, such as a bad spec. The key is called again only when its
 * object, or something that it read, changes.
 */
export class TerminalError extends Error {
  override readonly name = "TerminalError";
}
