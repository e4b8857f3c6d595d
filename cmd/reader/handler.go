package main

import (
	"context"
	"log/slog"
	"net/http"
	"sync"

	"github.com/aws/aws-lambda-go/lambda/messages"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"ttlarchive/internal/serve"
)

// event is the payload of an invocation.
type event struct {
	Operation string         `json:"operation"`
	Request   jsontext.Value `json:"request"`
}

type handler struct {
	connect func(context.Context) (*serve.Handler, error)
	log     *slog.Logger

	mu        sync.Mutex
	connected *serve.Handler
}

// Invoke replies with DynamoDB's response. DynamoDB's error is the function's: its errorType is the code.
func (h *handler) Invoke(ctx context.Context, payload []byte) ([]byte, error) {
	response, failure := h.answer(ctx, payload)
	if failure == nil {
		return response, nil
	}
	if failure.Status >= http.StatusInternalServerError {
		h.log.ErrorContext(ctx, "a request failed, and its caller has the cause", "code", failure.Code)
	}
	return nil, messages.InvokeResponse_Error{Type: failure.Code, Message: failure.Message}
}

func (h *handler) answer(ctx context.Context, payload []byte) ([]byte, *serve.Error) {
	var given event
	err := json.Unmarshal(payload, &given, json.RejectUnknownMembers(true))
	if err != nil || given.Operation == "" || given.Request.Kind() != '{' {
		return nil, &serve.Error{
			Code:    "SerializationException",
			Message: `the payload must be {"operation":"GetItem","request":{…}}, with the request as DynamoDB takes it`,
			Status:  http.StatusBadRequest,
		}
	}
	server, err := h.server(ctx)
	if err != nil {
		h.log.ErrorContext(ctx, "cannot start", "error", err.Error())
		return nil, &serve.Error{
			Code:    "InternalServerError",
			Message: err.Error(),
			Status:  http.StatusInternalServerError,
		}
	}
	return server.Handle(ctx, given.Operation, given.Request)
}

// server keeps only a success, so that a passing fault does not outlast its invocation.
func (h *handler) server(ctx context.Context) (_ *serve.Handler, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.connected == nil {
		h.connected, err = h.connect(ctx)
	}
	return h.connected, err
}
