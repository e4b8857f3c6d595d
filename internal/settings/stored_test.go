package settings_test

import (
	"encoding/json"
	"errors"
	"testing"

	"ttlarchive/internal/settings"
)

func TestStoredSettingsNeverStartToDropMore(t *testing.T) {
	const stored = `{"exclude_attributes":"a[0].b, c.*.d","skip":"e.*=1*,\"f\"=2, g.0=3","only":"h[*]=4"}`
	var read settings.Text
	if err := json.Unmarshal([]byte(stored), &read); err != nil {
		t.Fatal(err)
	}
	want := settings.Text{
		ExcludeAttributes: `a\[0].b, c.*.d`, Skip: `e.\*=1*,\"f"=2, g.0=3`, Only: "h[*]=4", Iceberg: settings.Off,
	}
	if read != want {
		t.Fatalf("got %+v", read)
	}

	for text, refused := range map[settings.Text]bool{
		{ExcludeAttributes: "x,a[0].b"}:            true,
		{Skip: "e.*=1*"}:                           true,
		{ExcludeAttributes: "a.0.b, c.*.d,new[0]"}: false,
		{Skip: "e[*]=1*", Only: "h[*]=4"}:          false,
		want:                                       false,
	} {
		if err := text.CheckKeepsMeaning(read); errors.Is(err, settings.ErrWouldDropMore) != refused {
			t.Errorf("%+v: got %v", text, err)
		}
		text.Iceberg = settings.Off
		content, err := json.Marshal(text)
		var again settings.Text
		if err := errors.Join(err, json.Unmarshal(content, &again)); err != nil || again != text {
			t.Errorf("%+v is read back as %+v: %v", text, again, err)
		}
		if err := text.CheckKeepsMeaning(again); err != nil {
			t.Errorf("%+v cannot be deployed twice: %v", text, err)
		}
	}
}
