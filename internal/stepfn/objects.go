package stepfn

import (
	"bytes"
	"context"
	"fmt"
	"iter"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"ttlarchive/internal/store"
)

// encode never fails on an error's text, which can quote a damaged file.
func encode[T any](value T) ([]byte, error) {
	return json.Marshal(value, jsontext.AllowInvalidUTF8(true))
}

func put(ctx context.Context, s store.Store, key string, content []byte) error {
	return s.Create(ctx, key, bytes.NewReader(content)) // it replaces an object that differs
}

func putJSON[T any](ctx context.Context, s store.Store, key string, value T) error {
	content, err := encode(value)
	if err != nil {
		return err
	}
	return put(ctx, s, key, content)
}

func getJSON[T any](ctx context.Context, s store.Store, key string) (value T, _ error) {
	content, _, err := s.Get(ctx, key)
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(content, &value); err != nil {
		return value, fmt.Errorf("read %s: %w", s.URL(key), err)
	}
	return value, nil
}

// encodeLines returns values as JSON Lines, and where each line starts, and the last one ends.
func encodeLines[T any](values []T) (content []byte, offsets []int64, _ error) {
	offsets = append(offsets, 0)
	for _, value := range values {
		line, err := encode(value)
		if err != nil {
			return nil, nil, err
		}
		content = append(append(content, line...), '\n')
		offsets = append(offsets, int64(len(content)))
	}
	return content, offsets, nil
}

// getLines yields the values of an object of JSON Lines.
func getLines[T any](ctx context.Context, s store.Store, key string) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		content, _, err := s.Get(ctx, key)
		if err != nil {
			yield(*new(T), err)
			return
		}
		for line := range bytes.Lines(content) {
			var value T
			if err := json.Unmarshal(line, &value); err != nil {
				yield(value, fmt.Errorf("read %s: %w", s.URL(key), err))
				return
			}
			if !yield(value, nil) {
				return
			}
		}
	}
}
