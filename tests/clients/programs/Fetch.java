import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;

/** Prints a URL's body through each of Java's two clients. */
public class Fetch {
  public static void main(String[] arguments) throws Exception {
    URI uri = URI.create(arguments[0]);
    System.out.print(new String(uri.toURL().openStream().readAllBytes()));
    HttpResponse<String> reply =
        HttpClient.newHttpClient().send(HttpRequest.newBuilder(uri).build(), HttpResponse.BodyHandlers.ofString());
    System.out.print(reply.version() + " " + reply.body());
  }
}
