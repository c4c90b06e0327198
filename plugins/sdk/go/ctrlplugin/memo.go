package ctrlplugin

import (
	"hash/maphash"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// memoBytes is the JSON in each of the memo's two halves.
const memoBytes = 128 << 10

// reuse is the chance that an object is soon asked for again.
type reuse int

const (
	unlikely reuse = iota
	// Such an object is kept when it comes a second time, so a pass over many keeps none.
	possible
	likely
)

// A memo holds some objects that were decoded, as a copy costs far less than decoding. It is asked
// by an object's whole JSON, so it is never out of date.
type memo struct {
	mutex        sync.Mutex
	newer, older map[memoKey]client.Object
	size         int
	// met has the hashes of about as many objects as would fit.
	met [127]uint64
}

type memoKey struct {
	informer *informer
	text     string
}

var seed = maphash.MakeSeed()

// meets says whether it has met this text of late.
func (m *memo) meets(text []byte) bool {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	hash := maphash.Bytes(seed, text)
	place := &m.met[hash%uint64(len(m.met))]
	wasMet := *place == hash
	*place = hash
	return wasMet
}

func (m *memo) find(informer *informer, text []byte) (_ client.Object, isOld bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if object := m.newer[memoKey{informer, string(text)}]; object != nil {
		return object, false
	}
	return m.older[memoKey{informer, string(text)}], true
}

func (m *memo) keep(informer *informer, text []byte, object client.Object) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.size += len(text); m.newer == nil || m.size > memoBytes {
		m.newer, m.older, m.size = map[memoKey]client.Object{}, m.newer, len(text)
	}
	m.newer[memoKey{informer, string(text)}] = object
}
