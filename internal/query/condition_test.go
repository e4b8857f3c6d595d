package query_test

import (
	"testing"

	"ttlarchive/internal/item"
	"ttlarchive/internal/item/itemtest"
	"ttlarchive/internal/query"
)

func TestMatches(t *testing.T) {
	root := itemtest.Decode(t, `{"s":{"S":"7"},"n":{"N":"7.0"},"k":{"S":"USER#1*"},"t":{"BOOL":true},"e":{"S":""},
		"set":{"NS":["1","20"]},"l":{"L":[{"S":"x"}]},"b":{"B":"AQI="}}`).Root()
	for text, want := range map[string]bool{
		"n=007": true, "s=007": false, "s = 7": true, "s=7  ": true, "n=": false, "e=": true, "t=true": true,
		"b=AQI=":   true,
		"k=USER#*": true, "k=USER#": false, `k=USER#\*`: false, `k=USER#1\*`: true, "k=*": true, "gone=*": false,
		"set=2e1": true, "set=2": false, "l=x": false, "l.0=x": true, "l.00=x": false, "set.0=1": false,
	} {
		match, err := item.ParseMatch(text)
		candidate := new(query.Candidate).Decoded(nil, query.Known{Image: root})
		if err != nil || query.NewFilter([]item.Match{match}, nil).Keeps(candidate) != want {
			t.Errorf("%s: want %t, got the opposite or %v", text, want, err)
		}
	}
}
