package agent

import (
	"maps"
	"slices"
	"testing"

	"github.com/vipd-project/vipd/internal/config"
)

func TestEveryMethodHasAnAnnouncer(t *testing.T) {
	if got, want := slices.Sorted(maps.Keys(announcers)), slices.Sorted(slices.Values(config.Methods)); !slices.Equal(got, want) {
		t.Errorf("there are announcers for %v, and the file may ask for %v", got, want)
	}
}
