package loops

func (a *Analysis) describe(i int32) Task {
	t := a.tasks.at(i)
	e := a.endings.at(t.ending)
	return Task{
		ID: a.idOf(i), Name: a.nameOf(i), Outcome: e.outcome, Ended: t.at.time(),
		Stop: e.stop, Class: e.class, Why: e.why, ReadyAt: t.readyAt.time(), Next: e.next,
	}
}

// countTasks counts the tasks of a family, and lists those that stopped. A child is listed by itself,
// since its parent may have gone on without it.
func (g *grouper) countTasks(f family) {
	g.countTask(f.head)
	for _, b := range f.branches {
		if i := g.branches.at(b).task; !g.isTry(i) {
			g.countTask(i)
		}
	}
}

func (g *grouper) countTask(i int32) {
	if i == outside || g.counted[i] {
		return
	}
	g.counted[i] = true
	g.total.Tasks++
	if outcome := g.endings.at(g.tasks.at(i).ending).outcome; outcome != "" && outcome != "done" {
		t := g.describe(i)
		if head := g.heads[i]; head != i {
			t.Under = g.idOf(head)
		}
		g.stopped.offer(&t)
	}
}

func (g *grouper) addToName(t *Timeline) {
	name := g.byName[t.Name]
	if name == nil {
		name = &Name{Name: t.Name}
		g.byName[t.Name] = name
	}
	name.add(&t.Tally)
	if t.ID != "" {
		name.Tasks++
	}
}
