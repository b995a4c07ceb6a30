package sqlite

import (
	"database/sql"
	"sync"
)

// statements keeps a pool's queries compiled, since compiling one costs more than running it.
type statements struct {
	mu sync.Mutex
	// byQuery has nil for a query that has been run and not yet compiled.
	byQuery map[string]*sql.Stmt
	missed  []string
}

// find returns the query compiled, or nil if it has yet to be.
func (s *statements) find(query string) *sql.Stmt {
	s.mu.Lock()
	defer s.mu.Unlock()
	stmt, known := s.byQuery[query]
	if !known {
		if s.byQuery == nil {
			s.byQuery = map[string]*sql.Stmt{}
		}
		s.byQuery[query], s.missed = nil, append(s.missed, query)
	}
	return stmt
}

// compile catches up with find. It needs a connection, so it is called between transactions.
func (s *statements) compile(db *sql.DB) {
	s.mu.Lock()
	missed := s.missed
	s.missed = nil
	s.mu.Unlock()
	for _, query := range missed {
		stmt, _ := db.Prepare(query) //nolint:sqlclosecheck // it goes with its pool; without it the query is only slower
		s.mu.Lock()
		s.byQuery[query] = stmt
		s.mu.Unlock()
	}
}

func (tx transaction) Exec(query string, args ...any) (sql.Result, error) {
	if stmt := tx.compiled.find(query); stmt != nil {
		return tx.Stmt(stmt).Exec(args...)
	}
	return tx.Tx.Exec(query, args...)
}

func (tx transaction) QueryRow(query string, args ...any) *sql.Row {
	if stmt := tx.compiled.find(query); stmt != nil {
		return tx.Stmt(stmt).QueryRow(args...)
	}
	return tx.Tx.QueryRow(query, args...)
}
