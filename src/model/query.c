/*
 * query.c
 *		Reads the SELECT in a spec's sql input source, with PostgreSQL's own
 *		grammar.
 *
 * The query is only parsed.  No name in it is looked up, and it never runs.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "parser/parse_target.h"
#include "parser/parser.h"

#include "base/text.h"
#include "model/query.h"

#define MAX_QUERY 100000

/* Druid takes a colon before a name, and a question mark, for a parameter. */
bool
pgd_query_has_parameter(const char *text)
{
	char quote = '\0';

	for (const char *c = text; *c; c++)
	{
		if (quote)
			quote = (char) (*c == quote ? '\0' : quote);
		else if (*c == '\'' || *c == '"')
			quote = *c;
		else if ((*c == '\\' && c[1]) || (*c == '?' && c[1] == '?'))
			c++;
		else if (*c == '?' || (*c == ':' && isalnum((unsigned char) c[1])))
			return true;
	}
	return false;
}

static SelectStmt *
parse_select(const char *text)
{
	MemoryContext context = CurrentMemoryContext;
	List *volatile statements = NIL;
	Node *statement;

	/* The grammar holds nothing but memory, so no subtransaction is needed. */
	PG_TRY();
	{
		if (strlen(text) <= MAX_QUERY)
			statements = raw_parser(
				pgd_text_replace(pgd_text_replace(text, "\\:", ":"), "??", "?"),
				RAW_PARSE_DEFAULT);
	}
	PG_CATCH();
	{
		if (geterrcode() == ERRCODE_QUERY_CANCELED)
			PG_RE_THROW();
		MemoryContextSwitchTo(context);
		FlushErrorState();
	}
	PG_END_TRY();
	statement = list_length(statements) == 1
					? ((RawStmt *) linitial(statements))->stmt
					: NULL;
	return statement && IsA(statement, SelectStmt) ? (SelectStmt *) statement
												   : NULL;
}

/* NULL for a star, and for anything but a column. */
static char *
column_name(const Node *node)
{
	Node *last =
		IsA(node, ColumnRef) ? llast(((ColumnRef *) node)->fields) : NULL;

	return last && IsA(last, String) ? strVal(last) : NULL;
}

static bool
collect_columns(Node *node, void *arg)
{
	List **columns = arg;

	if (node == NULL)
		return false;
	if (column_name(node) && !pgd_text_in(column_name(node), *columns))
		*columns = lappend(*columns, column_name(node));
	return raw_expression_tree_walker(node, collect_columns, arg);
}

static void
add_output(PgdQuery *query, const ResTarget *target)
{
	PgdOutput *output = palloc0(sizeof(PgdOutput));
	Node *value = target->val;

	if (IsA(value, ColumnRef) && column_name(value) == NULL)
	{
		query->star = true;
		return;
	}
	output->name = target->name ? target->name : FigureColname(value);
	output->bare = column_name(value) != NULL;
	output->cast =
		IsA(value, TypeCast) && column_name(((TypeCast *) value)->arg);
	collect_columns(value, &output->columns);
	query->outputs = lappend(query->outputs, output);
}

/* The rows of druid.read() are named by its column list. */
static void
read_own_call(PgdQuery *query, const RangeFunction *from)
{
	Node *call = linitial(linitial(from->functions));

	if (!IsA(call, FuncCall) ||
		list_length(((FuncCall *) call)->funcname) != 2 ||
		strcmp(strVal(linitial(((FuncCall *) call)->funcname)), "druid") != 0)
		return;
	query->ours = true;
	query->star = false;
	each (ColumnDef, column, from->coldeflist)
	{
		PgdOutput *output = palloc0(sizeof(PgdOutput));

		output->name = column->colname;
		query->outputs = lappend(query->outputs, output);
	}
}

PgdQuery *
pgd_query_read(const char *text)
{
	PgdQuery *query = palloc0(sizeof(PgdQuery));
	SelectStmt *select = parse_select(text);
	Node *from;

	query->parsed = select && select->op == SETOP_NONE;
	query->star = !query->parsed;
	if (!query->parsed)
		return query;
	each (ResTarget, target, select->targetList)
		add_output(query, target);
	collect_columns(select->whereClause, &query->conditions);

	from = list_length(select->fromClause) == 1 ? linitial(select->fromClause)
												: NULL;
	if (from && IsA(from, RangeFunction))
		read_own_call(query, (RangeFunction *) from);
	if (from && IsA(from, RangeVar) && !select->groupClause &&
		!select->distinctClause && !select->limitCount && !select->withClause)
		query->relation = ((RangeVar *) from)->relname;
	return query;
}
