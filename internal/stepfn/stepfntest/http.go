package stepfntest

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sfn"
	"github.com/aws/smithy-go"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// ServeHTTP speaks the protocol of Step Functions, for a client in another process.
func (f *Fake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "AWSStepFunctions.") {
	case "StartExecution":
		serve(w, r, f.StartExecution)
	case "DescribeExecution":
		serve(w, r, f.DescribeExecution)
	case "StopExecution":
		serve(w, r, f.StopExecution)
	case "ListExecutions":
		serve(w, r, f.ListExecutions)
	default:
		refuse(w, "UnknownOperationException")
	}
}

func refuse(w http.ResponseWriter, code string) {
	http.Error(w, `{"__type":"`+code+`"}`, http.StatusBadRequest)
}

func serve[In, Out any](
	w http.ResponseWriter, r *http.Request, call func(context.Context, *In, ...func(*sfn.Options)) (*Out, error),
) {
	var input In
	if err := json.UnmarshalRead(r.Body, &input, json.MatchCaseInsensitiveNames(true)); err != nil {
		refuse(w, "SerializationException")
		return
	}
	output, err := call(r.Context(), &input)
	if refusal, refused := errors.AsType[smithy.APIError](err); refused {
		refuse(w, refusal.ErrorCode())
		return
	}
	body, err := json.Marshal(output, json.OmitZeroStructFields(true), json.WithMarshalers(json.MarshalFunc(epoch)))
	if err != nil {
		refuse(w, "SerializationException")
		return
	}
	_, _ = w.Write(lowerNames(body))
}

func epoch(t time.Time) ([]byte, error) { return strconv.AppendInt(nil, t.Unix(), 10), nil }

// lowerNames turns the names of the SDK's fields into those of the protocol, which start in lower case.
func lowerNames(body []byte) []byte {
	decoder := jsontext.NewDecoder(strings.NewReader(string(body)))
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			return body
		}
		within, count := decoder.StackIndex(decoder.StackDepth())
		if within == '{' && count%2 == 1 && token.Kind() == '"' {
			name := token.String()
			copy(body[int(decoder.InputOffset())-len(name)-1:], strings.ToLower(name[:1]))
		}
	}
}
