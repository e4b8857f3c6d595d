package restore

import (
	"os"

	"ttlarchive/internal/aws/tablewrite"
	"ttlarchive/internal/query"
	"ttlarchive/internal/ui"
)

// writtenLine is a line for --keys that picks the row that was put.
type writtenLine struct {
	PK string  `json:"pk"`
	SK *string `json:"sk"`
	query.RowID
	// Unconfirmed means that the run ended before the table said whether it took the item.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
}

// openWritten opens or creates the list at path. It refuses a file that is something else.
func openWritten(path, keysFile string) (*tablewrite.List[writtenLine], error) {
	list, listErr := os.Stat(path)
	keys, keysErr := os.Stat(keysFile)
	if listErr == nil && keysErr == nil && os.SameFile(list, keys) {
		return nil, ui.Usagef("--written %s: it is the file of --keys: name another file", path)
	}
	return tablewrite.OpenList[writtenLine](path, `{"pk":`)
}
