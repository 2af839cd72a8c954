package edgeproto

import (
	"context"
	"errors"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/budget"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

const (
	// maxQueued and maxQueuedBytes bound the notifications that wait for one stream. Past them, new ones are dropped.
	maxQueued      = 4096
	maxQueuedBytes = 8 << 20
	// maxAsks bounds the questions that are open on one stream.
	maxAsks = 32
)

// outbox sends envelopes in order, for those who must not wait.
type outbox struct {
	stream *Stream
	// owner is any lease of the user whom a backlog counts against. It may be nil.
	owner *budget.Lease

	mu    sync.Mutex
	queue []envelope
	bytes int
	// drained is set while a goroutine is sending, and closed when it has sent all.
	drained chan struct{}
}

func (o *outbox) post(e envelope) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.queue) >= maxQueued || o.bytes >= maxQueuedBytes {
		return
	}
	if o.bytes+len(e.body) > budget.Small {
		if e.lease = o.owner.Another(); e.lease.TryReserve(len(e.body)) != nil {
			return
		}
	}
	o.queue, o.bytes = append(o.queue, e), o.bytes+len(e.body)
	if o.drained == nil {
		o.drained = make(chan struct{})
		go o.drain()
	}
}

func (o *outbox) drain() {
	for {
		o.mu.Lock()
		queue := o.queue
		o.queue, o.bytes = nil, 0
		if len(queue) == 0 {
			close(o.drained)
			o.drained = nil
			o.mu.Unlock()
			return
		}
		o.mu.Unlock()
		for _, e := range queue {
			_ = e.send(context.Background(), o.stream) // A stream that has ended needs no notification.
			e.lease.Release()
		}
	}
}

// flush waits for what has been posted, so that what is sent next does not overtake it.
func (o *outbox) flush(ctx context.Context) {
	o.mu.Lock()
	drained := o.drained
	o.mu.Unlock()
	if drained != nil {
		select {
		case <-drained:
		case <-ctx.Done():
		}
	}
}

// Notify implements half of upstream.Peer.
func (o *outbox) Notify(method string, params jsontext.Value) {
	o.post(envelope{kind: kindNotify, header: header{Method: method}, body: params})
}

// farPeer is the client as a device's server sees it.
type farPeer struct {
	outbox
	// sender covers the client's answers for as long as the stream lasts, since the server may keep them so long.
	sender *budget.Lease
	// listen starts reading the stream for answers, unless that is being done. Most calls never ask.
	listen sync.Once

	asksMu  sync.Mutex
	lastAsk uint64
	asks    map[uint64]chan envelope
}

func (p *farPeer) Ask(ctx context.Context, method string, params jsontext.Value) (upstream.Reply, error) {
	p.listen.Do(func() { go p.read(func(envelope) {}) })
	answered := make(chan envelope, 1)
	p.asksMu.Lock()
	if p.asks == nil {
		p.asks = map[uint64]chan envelope{}
	}
	p.lastAsk++
	number := p.lastAsk
	p.asks[number] = answered
	p.asksMu.Unlock()
	defer p.claim(number)

	p.flush(ctx)
	question := envelope{kind: kindAsk, number: number, header: header{Method: method}, body: params}
	if err := question.send(ctx, p.stream); err != nil {
		return upstream.Reply{}, err
	}
	select {
	case e := <-answered:
		return e.outcome()
	case <-p.stream.Context().Done():
		return upstream.Reply{}, errors.New("the client has gone")
	case <-ctx.Done():
		p.post(envelope{kind: kindWithdraw, number: number})
		return upstream.Reply{}, ctx.Err()
	}
}

func (p *farPeer) claim(number uint64) chan envelope {
	p.asksMu.Lock()
	defer p.asksMu.Unlock()
	answered := p.asks[number]
	delete(p.asks, number)
	return answered
}

// read delivers answers, and hands anything else to other, until the stream ends.
func (p *farPeer) read(other func(envelope)) {
	defer p.stream.Close()
	for {
		e, err := receiveEnvelope(context.Background(), p.stream, nil, func(uint64) *budget.Lease { return p.sender })
		if err != nil {
			return
		}
		if !e.isAnswer() {
			other(e)
		} else if answered := p.claim(e.number); answered != nil {
			p.sender.Adopt(e.lease)
			answered <- e
		}
		e.lease.Release()
	}
}

// nearPeer hands what a device's server sends on one stream to the client's Peer, which may be nil.
type nearPeer struct {
	stream *Stream
	peer   upstream.Peer
	// owner returns any lease of the user whom what is read counts against, or nil.
	owner func() *budget.Lease

	mu   sync.Mutex
	asks map[uint64]context.CancelFunc
}

// relay serves the stream until an answer arrives or it fails. The caller releases the answer's lease.
func (p *nearPeer) relay(ctx context.Context) (envelope, error) {
	for {
		e, err := receiveEnvelope(ctx, p.stream, nil, func(uint64) *budget.Lease { return p.owner() })
		switch {
		case err != nil || e.isAnswer() || e.kind == kindAttached:
			return e, err
		case e.kind == kindNotify && p.peer != nil:
			p.peer.Notify(e.header.Method, e.body)
		case e.kind == kindAsk:
			err = p.ask(ctx, e)
		case e.kind == kindWithdraw:
			p.withdraw(e.number)
		}
		if e.lease.Release(); err != nil {
			return envelope{}, err
		}
	}
}

func (p *nearPeer) ask(ctx context.Context, question envelope) error {
	p.mu.Lock()
	if p.peer == nil || len(p.asks) >= maxAsks || p.asks[question.number] != nil {
		p.mu.Unlock()
		refusal := mcpwire.Errorf(mcpwire.CodeInternal, "the client cannot be asked now")
		return answer(question.number, upstream.Reply{Error: refusal}, nil).send(ctx, p.stream)
	}
	defer p.mu.Unlock()
	if p.asks == nil {
		p.asks = map[uint64]context.CancelFunc{}
	}
	asking, cancel := context.WithCancel(ctx)
	p.asks[question.number] = cancel
	detach := context.AfterFunc(p.stream.Context(), cancel)
	resume := p.stream.pause()
	go func() {
		defer resume()
		reply, err := p.peer.Ask(asking, question.header.Method, question.body)
		_ = answer(question.number, reply, err).send(ctx, p.stream) // The relay notices a stream that has ended.
		detach()
		cancel()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.asks, question.number)
	}()
	return nil
}

func (p *nearPeer) withdraw(number uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if cancel := p.asks[number]; cancel != nil {
		cancel()
	}
}
