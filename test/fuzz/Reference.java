import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.Map;
import net.thisptr.jackson.jq.JsonQuery;
import org.antlr.v4.runtime.ANTLRInputStream;
import org.antlr.v4.runtime.CommonTokenStream;
import org.antlr.v4.runtime.LexerNoViableAltException;
import org.antlr.v4.runtime.Token;
import org.apache.druid.java.util.common.Intervals;
import org.apache.druid.java.util.common.parsers.TimestampParser;
import org.apache.druid.math.expr.Expr;
import org.apache.druid.math.expr.ExprMacroTable;
import org.apache.druid.math.expr.Parser;
import org.apache.druid.math.expr.antlr.ExprLexer;
import org.apache.druid.math.expr.antlr.ExprParser;
import org.joda.time.Interval;
import org.joda.time.format.DateTimeFormat;
import org.skife.jdbi.v2.ColonPrefixNamedParamStatementRewriter;

/**
 * What Druid's own libraries make of a text, for test/t/090_fuzz.pl. The input names files. A
 * line in one has a parser's name, an option and a text, in hexadecimal. Its answer is "ok" and the
 * result, or "error".
 */
public class Reference {
  private static final HexFormat HEX = HexFormat.of();
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final Map<String, JsonQuery> PROGRAMS = new HashMap<>();

  private static boolean hasParameter(String query) throws Exception {
    Class<?> rewriter = ColonPrefixNamedParamStatementRewriter.class;
    Class<?> parsed = Class.forName(rewriter.getName() + "$ParsedStatement");
    Constructor<?> create = parsed.getDeclaredConstructor();
    Method parse = rewriter.getDeclaredMethod("parseString", String.class, parsed);
    Field positional = parsed.getDeclaredField("positionalOnly");

    create.setAccessible(true);
    parse.setAccessible(true);
    positional.setAccessible(true);
    Object statement = create.newInstance();
    Object sent = parse.invoke(new ColonPrefixNamedParamStatementRewriter(), query, statement);
    return !positional.getBoolean(statement)
        || org.postgresql.core.Parser.parseJdbcSql((String) sent, true, true, false, false, false)
            .stream()
            .anyMatch(part -> part.bindPositions.length > 0);
  }

  // By itself, Druid passes over what it cannot read.
  private static String fieldsOf(String expression) throws Exception {
    ExprLexer lexer =
        new ExprLexer(new ANTLRInputStream(expression)) {
          @Override
          public void notifyListeners(LexerNoViableAltException e) {
            throw new IllegalArgumentException(e);
          }
        };
    ExprParser parser = new ExprParser(new CommonTokenStream(lexer));

    parser.removeErrorListeners();
    parser.expr();
    if (parser.getNumberOfSyntaxErrors() > 0 || parser.getCurrentToken().getType() != Token.EOF) {
      throw new IllegalArgumentException(expression);
    }
    Expr parsed = Parser.parse(expression, ExprMacroTable.nil(), false);
    return JSON.writeValueAsString(parsed.analyzeInputs().getRequiredBindings());
  }

  private static String jq(String program, String record) throws Exception {
    if (!PROGRAMS.containsKey(program)) {
      PROGRAMS.put(program, JsonQuery.compile(program));
    }
    JsonNode value = PROGRAMS.get(program).apply(JSON.readTree(record)).get(0);
    if (value.isDouble() && value.asDouble() == value.asLong()) {
      return Long.toString(value.asLong());
    }
    return value.asText();
  }

  private static Object answer(String parser, String option, String text) throws Exception {
    switch (parser) {
      case "time":
        return TimestampParser.createTimestampParser(option).apply(text).getMillis();
      case "format":
        return TimestampParser.createTimestampParser(text) != null;
      case "pattern":
        return DateTimeFormat.forPattern(text).withZoneUTC().print(Long.parseLong(option));
      case "interval":
        Interval interval = Intervals.of(text);
        return interval.getStartMillis() + "/" + interval.getEndMillis();
      case "expression":
        return fieldsOf(text);
      case "query":
        return hasParameter(text);
      case "jq":
        return jq(option, text);
      default:
        throw new AssertionError(parser);
    }
  }

  private static String decode(String hex) {
    return new String(HEX.parseHex(hex), StandardCharsets.UTF_8);
  }

  private static String reply(String[] words) {
    try {
      Object result = answer(decode(words[0]), decode(words[1]), decode(words[2]));
      return "ok " + HEX.formatHex(result.toString().getBytes(StandardCharsets.UTF_8));
    } catch (Exception e) {
      return "error ";
    }
  }

  public static void main(String[] arguments) throws Exception {
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));

    for (String path; (path = input.readLine()) != null; ) {
      for (String line : Files.readAllLines(Path.of(path))) {
        System.out.println("reference " + reply(line.split(" ", -1)));
      }
    }
  }
}
