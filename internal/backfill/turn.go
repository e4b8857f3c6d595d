package backfill

import (
	"bytes"
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
)

// smallPage is the most bytes of JSON that every segment may hold at once.
const smallPage = 64 << 10

// turn lets one segment at a time decode a large page, as the SDK takes many times its size to do so.
// It is the HTTP client of one segment's scans.
type turn struct {
	client dynamodb.HTTPClient
	taken  chan struct{} // shared by the segments, with room for one
	held   bool
}

// Do returns a large reply only when its turn has come. Until then, the rest of it waits in the network.
func (t *turn) Do(request *http.Request) (*http.Response, error) {
	response, err := t.client.Do(request)
	if err != nil {
		return nil, err
	}
	start, err := io.ReadAll(io.LimitReader(response.Body, smallPage))
	if err == nil && len(start) == smallPage {
		select {
		case t.taken <- struct{}{}:
			t.held = true
		case <-request.Context().Done():
			err = request.Context().Err()
		}
	}
	if err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), response.Body), response.Body}
	return response, nil
}

// end gives up the turn, if it is held.
func (t *turn) end() {
	if t.held {
		t.held = false
		<-t.taken
	}
}
