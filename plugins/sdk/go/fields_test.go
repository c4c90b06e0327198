package berth

import (
	"encoding/json"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

type under[T any] struct {
	A T `json:"a"`
}

type pair[T any] struct {
	L T `json:"l"`
	R T `json:"r"`
}

func assertFields[T any](t *testing.T, want ...string) {
	t.Helper()
	if got := FieldsOf[T](); !reflect.DeepEqual(got, want) {
		t.Errorf("%v has %#v, want %#v", reflect.TypeFor[T](), got, want)
	}
}

func TestWatchesThatDifferInTheirProjectionStayApart(t *testing.T) {
	d := newDescriptor(Plugin{})
	for _, projection := range [][]string{nil, {"a"}, {"b"}, {"a"}, {}, FieldsOf[any]()} {
		d.addWatch(Watch{Kind: pods, Projection: projection})
	}
	assertJSON(t, encode(d.Watches), `[
		{"name": "pod", "apiVersion": "v1", "kind": "Pod"},
		{"name": "pod-2", "apiVersion": "v1", "kind": "Pod", "projection": ["a"]},
		{"name": "pod-3", "apiVersion": "v1", "kind": "Pod", "projection": ["b"]},
		{"name": "pod-4", "apiVersion": "v1", "kind": "Pod", "projection": []}
	]`)
}

func TestFieldsAreNamedByTheirTags(t *testing.T) {
	type object struct {
		Items   []*[2]under[int] `json:"items,omitempty"`
		Dotted  under[int]       `json:"a.b/c"`
		Plain   int              `json:"$x_y-z/1"`
		Dash    int              `json:"-,"`
		Skipped int              `json:"-"`
		private int
	}
	assertFields[*object](t, "$x_y-z/1", "-", `["a.b/c"].a`, "items.a")
	assertFields[under[object]](t, "a.$x_y-z/1", "a.-", "a.items.a", `a["a.b/c"].a`)
}

type selfDecoding under[int]

func (*selfDecoding) UnmarshalJSON([]byte) error { return nil }

func assertWhole[T any](t *testing.T) {
	t.Helper()
	assertFields[T](t)
	assertFields[under[T]](t, "a")
}

func TestWhatHasNoExactFieldsIsTakenWhole(t *testing.T) {
	type Word string
	assertWhole[map[string]under[int]](t)
	assertWhole[any](t)
	assertWhole[[]byte](t)
	assertWhole[json.RawMessage](t)
	assertWhole[*time.Time](t)
	assertWhole[netip.Addr](t)
	assertWhole[[]selfDecoding](t)
	assertWhole[struct{ selfDecoding }](t)
	assertWhole[*struct{}](t)
	assertWhole[struct{ widget }](t)
	assertWhole[struct {
		under[int]
		Word
	}](t)
	assertWhole[struct {
		Tagged   int `json:"tagged"`
		Nameless int `json:",omitempty"`
	}](t)
	assertWhole[struct {
		Invalid int `json:"it's"`
	}](t)
}

func TestEmbeddedFieldsAreInlinedUnlessHiddenOrNamed(t *testing.T) {
	type Named under[int]
	type Inline struct{ pair[under[int]] }
	type object struct {
		*Inline `json:",inline"`
		Named   `json:"named"`
		L       pair[int] `json:"l"`
	}
	assertFields[object](t, "l.l", "l.r", "named.a", "r.a")
}

func TestATypeIsTakenWholeWhereItRecurs(t *testing.T) {
	type list []list
	type Node struct {
		*Node
		Children []Node          `json:"children"`
		Wrapped  struct{ *Node } `json:"wrapped"`
		List     list            `json:"list"`
	}
	assertFields[Node](t, "children", "list", "wrapped")
	assertFields[pair[Node]](t, "l.children", "l.list", "l.wrapped", "r.children", "r.list", "r.wrapped")
}

func TestPathsAreCutToWhatBerthTakes(t *testing.T) {
	type wide = pair[pair[pair[pair[pair[pair[pair[pair[pair[int]]]]]]]]]
	paths := FieldsOf[wide]()
	if len(paths) != 256 || paths[0] != "l.l.l.l.l.l.l.l" || !slices.IsSorted(paths) {
		t.Errorf("the paths are %v", paths)
	}
	assertFields[under4[under4[under4[under4[under4[under4[under4[under4[under[int]]]]]]]]]](t, strings.Repeat("a.", 31)+"a")
}

type under4[T any] under[under[under[under[T]]]]
