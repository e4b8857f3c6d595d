package serve

import (
	"github.com/go-json-experiment/json"
)

// A request takes room for the items that it may hold, so that many large ones at once cannot exhaust the memory.
const (
	// roomBytes is shared by the requests at work. Their memory is a few times as much, since an item is copied.
	roomBytes = 32 << 20
	// itemBytes is a little more than DynamoDB's largest item.
	itemBytes = 512 << 10
	// decodedTimes is how much more room a request of many small values takes once it is decoded.
	decodedTimes = 8
)

// roomFor returns the room that a request takes, which is never more than roomBytes.
func roomFor(operation string, request []byte) int64 {
	items := itemBytes
	switch operation {
	case "Query":
		items = 2 * pageBytes // one from the live table, and one from the archive
	case "BatchGetItem":
		items = min(countKeys(request)*itemBytes, batchBytes)
	}
	return int64(max(items, len(request)*decodedTimes))
}

func countKeys(request []byte) (count int) {
	var batch struct {
		RequestItems map[string]struct{ Keys []struct{} }
	}
	_ = json.Unmarshal(request, &batch) // the handler refuses what cannot be read
	for _, wanted := range batch.RequestItems {
		count += len(wanted.Keys)
	}
	return count
}
