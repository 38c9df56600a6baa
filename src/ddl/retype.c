/*
 * retype.c
 *		Reads from its parse tree what ALTER COLUMN ... TYPE does to values.
 *
 * Afterwards the catalog cannot tell USING qty * 100 from no change at all.
 */
#include "postgres.h"

#include "parser/parse_type.h"
#include "utils/lsyscache.h"

#include "ddl/retype.h"
#include "source/dependencies.h"
#include "source/read_shape.h"
#include "util/text.h"

/* Returns copies of a statement's AlterTableCmds that retype a column. */
List *
pgd_retype_commands(const Node *statement)
{
	List *commands = NIL;

	if (IsA(statement, AlterTableStmt))
		foreach_ptr(AlterTableCmd, command,
					((const AlterTableStmt *) statement)->cmds)
			if (command->subtype == AT_AlterColumnType)
				commands = lappend(commands, copyObjectImpl(command));
	return commands;
}

static PgdType *
named_type(const TypeName *name)
{
	Oid type;
	int32 typmod;

	typenameTypeIdAndMod(NULL, name, &type, &typmod);
	return pgd_read_type(type, typmod);
}

static List *
type_dependencies(Oid type)
{
	List *watched = NIL;
	PgdDependencies dependencies = {NIL, &watched};

	pgd_dependencies_of_type(&dependencies, type);
	return pgd_shape_sort_dependencies(dependencies.dependencies);
}

/* The zone in "... AT TIME ZONE 'zone'", or NULL for any other call. */
static char *
constant_zone(const FuncCall *call)
{
	if (list_length(call->args) != 2 || !IsA(linitial(call->args), A_Const) ||
		list_length(call->funcname) != 2 ||
		strcmp(strVal(linitial(call->funcname)), "pg_catalog") != 0 ||
		strcmp(strVal(llast(call->funcname)), "timezone") != 0)
		return NULL;
	return IsA(&((A_Const *) linitial(call->args))->val, String)
			   ? pstrdup(strVal(&((A_Const *) linitial(call->args))->val))
			   : NULL;
}

static bool
is_column(const Node *node, const char *column)
{
	Node *last =
		IsA(node, ColumnRef) ? llast(((ColumnRef *) node)->fields) : NULL;

	return last && IsA(last, String) && strcmp(strVal(last), column) == 0;
}

/* Adds the types that USING takes the column through; false if it does more. */
static bool
read_casts(PgdRetype *retype, const Node *node, const char *column)
{
	check_stack_depth();
	if (IsA(node, CollateClause))
		return read_casts(retype, ((CollateClause *) node)->arg, column);
	if (!IsA(node, TypeCast))
		return is_column(node, column);
	if (!read_casts(retype, ((TypeCast *) node)->arg, column))
		return false;
	retype->types =
		lappend(retype->types, named_type(((TypeCast *) node)->typeName));
	retype->truncating |= pgd_type_has_length(llast(retype->types));
	return true;
}

/* Records the zone of "column AT TIME ZONE 'zone'"; false for anything else. */
static bool
read_zone(PgdRetype *retype, const Node *node, const char *column,
		  const PgdType *to)
{
	const PgdType *from = linitial(retype->types);
	char *zone = IsA(node, FuncCall) ? constant_zone((FuncCall *) node) : NULL;

	if (zone == NULL ||
		!is_column(lsecond(((FuncCall *) node)->args), column) ||
		from->kind == PGD_KIND_DATE || !pgd_type_crosses_zone(from, to))
		return false;
	retype->zone = zone;
	return true;
}

/*
 * Describes the retype of a column, or returns NULL if no command is for it.
 * Call it while the command runs, when the caches still show the old column.
 */
PgdRetype *
pgd_retype_read(const List *commands, Oid relid, int attnum)
{
	char *column = get_attname(relid, (AttrNumber) attnum, true);

	foreach_ptr(AlterTableCmd, command, commands)
	{
		ColumnDef *definition = (ColumnDef *) command->def;
		Node *using = definition->raw_default;
		PgdRetype *retype;
		PgdType *to;
		Oid type;
		int32 typmod;
		Oid collation;

		if (!pgd_text_equal(command->name, column))
			continue;
		get_atttypetypmodcoll(relid, (AttrNumber) attnum, &type, &typmod,
							  &collation);
		to = named_type(definition->typeName);
		retype = palloc0(sizeof(PgdRetype));
		retype->relid = relid;
		retype->attnum = attnum;
		retype->dependencies = type_dependencies(type);
		retype->new_dependencies = type_dependencies(to->oid);
		retype->types = list_make1(pgd_read_type(type, typmod));
		retype->zone = pstrdup(pg_get_timezone_name(session_timezone));
		retype->computed = using && !read_zone(retype, using, column, to) &&
						   !read_casts(retype, using, column);
		retype->types = lappend(retype->types, to);
		return retype;
	}
	return NULL;
}
