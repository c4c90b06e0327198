package berth

import (
	"bytes"
	"context"
	"log/slog"
	"time"
)

// logHandler hands records to the host, which filters them by the plugin's logLevel.
type logHandler struct {
	// with are the calls of WithAttrs and WithGroup that made this handler.
	with []func(slog.Handler) slog.Handler
	send func(level, message, fields string)
}

func (logHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return h.and(func(inner slog.Handler) slog.Handler { return inner.WithAttrs(attrs) })
}

func (h logHandler) WithGroup(name string) slog.Handler {
	return h.and(func(inner slog.Handler) slog.Handler { return inner.WithGroup(name) })
}

func (h logHandler) and(step func(slog.Handler) slog.Handler) slog.Handler {
	h.with = append(h.with[:len(h.with):len(h.with)], step)
	return h
}

func (h logHandler) Handle(ctx context.Context, record slog.Record) error {
	// The level and the message travel apart from the fields. A JSONHandler asks about them in
	// that order, after the attributes of WithAttrs and before those of the record.
	builtIn := 0
	options := slog.HandlerOptions{ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
		if builtIn > 0 {
			builtIn--
			return slog.Attr{}
		}
		return attr
	}}
	var fields bytes.Buffer
	var encoder slog.Handler = slog.NewJSONHandler(&fields, &options)
	for _, step := range h.with {
		encoder = step(encoder)
	}
	builtIn, record.Time = 2, time.Time{}
	if err := encoder.Handle(ctx, record); err != nil {
		return err
	}
	h.send(levelName(record.Level), record.Message, string(bytes.TrimSpace(fields.Bytes())))
	return nil
}

func levelName(level slog.Level) string {
	switch {
	case level >= slog.LevelError:
		return "error"
	case level >= slog.LevelWarn:
		return "warn"
	case level >= slog.LevelInfo:
		return "info"
	case level >= slog.LevelDebug:
		return "debug"
	default:
		return "trace"
	}
}
